// Acquires and releases a lock until SIGTERM, and reports each hold and each guarded write to its parent.
import { setTimeout as delay } from 'node:timers/promises';
import { pino } from 'pino';
import { connect } from 'quorate';
import { lock } from 'quorate/recipes';
import { EXPECTED_ERROR_CODES } from './check-history.ts';
import { getNowMs, recordOperation } from './history.ts';

const { name, connectionString, rootPath, options } = JSON.parse(process.argv[2]);
const stopController = new AbortController();
process.on('SIGTERM', () => stopController.abort());
let isPauseRequested = false;
process.on('message', () => (isPauseRequested = true));
const sendToParent = (message) => new Promise((resolve) => process.send(message, resolve));

const client = await connect(connectionString, { ...options, logger: pino(pino.destination({ sync: true })) });
let writeCount = 0;

/** Returns the error code, or undefined if the write succeeded. */
async function writeGuarded(held) {
  const id = `${name}-${++writeCount}`;
  const parentPath = `${rootPath}/guarded`;
  // Simulates a pause just after the client has checked isHeld, so that only the servers can reject the write.
  const guard = { path: held.path, isHeld: true };
  const operation = await recordOperation(client, { id, appendPaths: [parentPath], token: held.token }, async () => {
    await client.create(`${parentPath}/entry-`, id, { sequential: true, guard });
    return [];
  });
  await sendToParent({ operation });
  return operation.code;
}

async function runCriticalSection(held) {
  const hold = { worker: name, token: held.token, fromMs: getNowMs() };
  const sampleIsHeld = () => {
    // The clock is read before isHeld, so a pause between the two can only shorten the recorded interval.
    const sampledAtMs = getNowMs();
    if (held.isHeld) hold.toMs = sampledAtMs;
  };
  sampleIsHeld();
  const sampleTimer = setInterval(sampleIsHeld, 5);
  await writeGuarded(held);
  if (isPauseRequested && held.isHeld) {
    isPauseRequested = false;
    await sendToParent({ pausedToken: held.token });
    process.kill(process.pid, 'SIGSTOP');
    sampleIsHeld();
    // The first writes fail with the expired session. In the new session, only the guard can reject them.
    while (!['HOLD_LOST', undefined].includes(await writeGuarded(held)));
  }
  // Some holds are long, so that faults also hit a holder with no request in flight.
  await delay(writeCount % 20 === 0 ? 400 : 60);
  sampleIsHeld();
  clearInterval(sampleTimer);
  if (hold.toMs !== undefined) await sendToParent({ hold });
}

await sendToParent({ isReady: true });
const { signal } = stopController;
while (!signal.aborted) {
  await lock(client, `${rootPath}/lock`)
    .run(runCriticalSection, { signal })
    .catch((error) => {
      if (error !== signal.reason && !EXPECTED_ERROR_CODES.includes(error.code)) throw error;
    });
}
await client.close();
process.channel.unref();
