import { connect } from 'quorate';
import { expect, onTestFinished } from 'vitest';
import { startEnsemble } from '../../docs/examples/tour/ensemble.ts';
import { encodeHandshake, RawClient } from '../src/server/raw-client.ts';

export const HEAP_MIB = 128;

/** Starts a server process with a small heap, and a healthy client that the test's load must not affect. */
export async function startSmallHeapServer() {
  const nodeFlags = [`--max-old-space-size=${HEAP_MIB}`];
  const ensemble = await startEnsemble({ size: 1, nodeFlags, settings: 'maxClientCnxns=0\nmaxSessionTimeout=600000' });
  onTestFinished(() => ensemble.close());
  const [server] = ensemble.servers;
  const healthyClient = await connect(server.address, { sessionTimeoutMs: 40_000 });
  onTestFinished(() => healthyClient.close());
  await healthyClient.create('/healthy', '', { ephemeral: true });
  const states = [];
  healthyClient.state$.subscribe((state) => states.push(state));
  const openSession = async () => {
    const client = new RawClient(server.port);
    client.socket.write(encodeHandshake());
    await client.readFrame();
    return client;
  };
  /** Resolves to undefined if the server rejects the connection or the session. */
  const tryOpenSession = async () => {
    const client = new RawClient(server.port);
    client.socket.write(encodeHandshake({ timeoutMs: 600_000 }));
    return client.readFrame().then(
      () => client,
      () => undefined,
    );
  };
  const expectServerHealthy = async () => {
    expect(server.isRunning, server.output).toBe(true);
    await healthyClient.set('/healthy', '');
    expect(states).toEqual(['connected']);
  };
  return { ensemble, server, healthyClient, openSession, tryOpenSession, expectServerHealthy };
}

export const runConcurrently = (count, task) => Promise.all(Array.from({ length: count }, (_, index) => task(index)));
