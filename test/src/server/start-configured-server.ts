import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { runServer } from '../../../src/server/run-server.ts';

/** Runs a server in this process until the test ends, and reads its ports from its log. */
export async function startConfiguredServer(config) {
  const log = [];
  const { promise: listening, resolve: onListening } = Promise.withResolvers<void>();
  const recordLog = (_fields, message) => {
    log.push(message);
    if (message.startsWith('Listening for clients')) onListening();
  };
  const controller = new AbortController();
  const running = runServer(
    config,
    { debug() {}, info: recordLog, warn: recordLog, error: recordLog },
    controller.signal,
  );
  const stop = () => (controller.abort(), running);
  onTestFinished(() => stop().catch(() => undefined));
  const findInLog = (pattern) => pattern.exec(log.join('\n'))?.[1];
  const getClientPort = () => findInLog(/for clients on 127\.0\.0\.1:(\d+)/);
  await Promise.race([running, listening]);
  const url = findInLog(/(http:\/\/[\d.]+:\d+)/);
  return {
    log,
    url,
    stop,
    address: `127.0.0.1:${getClientPort()}`,
    sendCommand: (command) => text(connect(Number(getClientPort()), '127.0.0.1').end(command)),
    async get(path, options) {
      const response = await fetch(url + path, options);
      return { status: response.status, body: await response.text() };
    },
  };
}
