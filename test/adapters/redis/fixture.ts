import { connect, startReplica } from 'quorate';
import { redis } from 'quorate/adapters/redis';
import { onTestFinished } from 'vitest';
import * as scripts from '../../../adapters/redis/scripts.ts';

export const getLogKey = (suffix, name = 'default') => `quorate:{${name}}:${suffix}`;

/** Starts a replica and a client, as one more process would. `interceptor` controls their Redis commands. */
export async function startRedisReplica(ioredis, options) {
  const interceptor = createInterceptor(ioredis);
  const replica = await startReplica(redis(interceptor.client, { fresh: true, ...options }));
  onTestFinished(() => replica.close());
  const client = await connect(replica, { timeoutMs: 40_000 });
  onTestFinished(() => client.close());
  return { replica, client, interceptor };
}

/** Wraps an ioredis client, so that a test can delay, repeat or fail the adapter's scripts and drop its notifications. */
export function createInterceptor(ioredis) {
  const interceptor = {
    /** Middleware for every script call. `send` runs the script, optionally on another connection. */
    onScript: (send, _args) => send(),
    dropsNotifications: false,
    subscriber: undefined,
    client: Object.create(ioredis),
    /** Blocks every script call until the returned function is called. */
    pause() {
      const { promise, resolve } = Promise.withResolvers();
      interceptor.onScript = (send) => promise.then(() => send());
      return resolve;
    },
    /** Applies `middleware` only to script calls that have an argument containing `text`. */
    interceptAppend(text, middleware) {
      interceptor.onScript = (send, args) =>
        args.some((arg) => String(arg).includes(text)) ? middleware(send) : send();
    },
  };
  interceptor.client.duplicate = (overrides) => {
    const connection = ioredis.duplicate(overrides);
    for (const method of ['evalBuffer', 'evalshaBuffer']) {
      const runScript = connection[method].bind(connection);
      connection[method] = (script, ...args) => {
        const source = Object.values(scripts).find(({ sha }) => sha === script)?.source ?? script;
        const send = (otherConnection) =>
          otherConnection ? otherConnection.evalBuffer(source, ...args) : runScript(script, ...args);
        return interceptor.onScript(send, args);
      };
    }
    const addListener = connection.on.bind(connection);
    connection.on = (event, listener) => {
      if (event !== 'message') return addListener(event, listener);
      interceptor.subscriber = connection;
      return addListener(event, (...args) => interceptor.dropsNotifications || listener(...args));
    };
    return connection;
  };
  return interceptor;
}
