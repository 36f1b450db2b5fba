import { connectWithInterceptor } from '../../src/client/connect.ts';
import { nodeClock } from '../../src/runtime/node/clock.ts';
import { FaultProxy } from '../../src/testing/fault-proxy.ts';

/** Connects to any target through a `FaultProxy`. Unlike `testCluster`, this also works in real time. */
export async function connectThroughProxy(target, options) {
  const faultProxy = new FaultProxy(options.runtime?.clock ?? nodeClock, () => 0);
  let directEndpoint, lastGrant;
  const captureGrant = (endpoint) => ({
    name: endpoint.name,
    open: (handshake, listener) =>
      endpoint.open(handshake, { ...listener, onOpen: (grant) => listener.onOpen((lastGrant = grant)) }),
  });
  const interceptTarget = (resolved) => {
    [directEndpoint] = resolved.endpoints;
    return {
      ...resolved,
      endpoints: resolved.endpoints.map((endpoint) => faultProxy.wrapEndpoint(captureGrant(endpoint))),
    };
  };
  const proxy = {
    /** Closes the connection, and refuses new ones until `heal`. */
    disconnect: () => faultProxy.setFault('disconnected'),
    /** Requests are still delivered, but the client receives nothing. */
    blockReplies: () => faultProxy.setFault('repliesBlocked'),
    /** Blocks both directions, and keeps the connection open. */
    partition: () => faultProxy.setFault('blocked'),
    /** Partitions the client just before it sends the next matching request, and then resolves. */
    delayFrom: (matches) =>
      new Promise((resolve) => {
        const onRequest = (request) => {
          if (!matches(request)) return;
          faultProxy.requestListeners.delete(onRequest);
          resolve(proxy.partition());
        };
        faultProxy.requestListeners.add(onRequest);
      }),
    /** Ends a partition, and delivers the buffered messages. */
    resume: () => faultProxy.setFault('none'),
    /** Closes the connection, which discards its buffered messages, and allows new connections. */
    heal: () => ['disconnected', 'none'].forEach((fault) => faultProxy.setFault(fault)),
    /** Closes the connection instead of delivering the reply to the next matching request, and then resolves. */
    dropReply: (matches) => faultProxy.dropReply(matches),
    /** Disconnects the client and closes its session from a second connection, without waiting for the session timeout. */
    expireSession: () =>
      new Promise((resolve, reject) => {
        proxy.disconnect();
        const connection = directEndpoint.open(
          { ...lastGrant, lastZxidSeen: 0n },
          {
            onOpen: () => connection.send({ op: 'closeSession' }),
            onReply: () => resolve(connection.close()),
            onEvent: () => {},
            onClose: (reason) => reject(new Error(reason)),
          },
        );
      }),
  };
  return { client: await connectWithInterceptor(interceptTarget, target, options), proxy };
}
