import { seededRandom } from 'quorate/testing';
import { SESSION_TIMEOUT_MS } from './cluster.ts';
import { waitForState } from './observe.ts';

const CLIENT_FAULTS = [
  (cluster, client) => cluster.partition(client),
  (cluster, client) => cluster.partition(client, { oneWay: true }),
  (cluster, client) => cluster.disconnect(client),
  (cluster, client) => cluster.pause(client),
  (cluster, client) => void cluster.dropNextReply(client),
  (cluster, client) => void cluster.dropNextReply(client, ({ isWrite }) => isWrite),
];

/**
 * Advances time by `durationMs` while injecting random faults into each of `clients`, and occasionally stopping the
 * cluster. Most faults are short, and some exceed the session timeout. It then heals them all, and waits until the clients
 * are connected, their old sessions have expired and `work` has finished.
 *
 * `work(client, index)`, if given, is called in a loop for each client. It must take virtual time, and catch the errors
 * that it expects: any other error fails the run.
 */
export async function runWithFaults(
  cluster,
  { seed, clients = cluster.clients, durationMs = 60 * SESSION_TIMEOUT_MS, work },
) {
  const { fraction } = seededRandom(seed ^ 0x5bd1e995);
  const endMs = cluster.clock.monotonicMs() + durationMs;
  const getRemainingMs = () => Math.max(0, endMs - cluster.clock.monotonicMs());
  const sleep = (ms) => cluster.sleep(Math.min(Math.ceil(ms), getRemainingMs()));
  const repeatUntilEnd = async (step) => {
    while (getRemainingMs() > 0) await step();
  };
  const runFaultLoop = (meanIntervalMs, inject, heal) =>
    repeatUntilEnd(async () => {
      await sleep(fraction() * 2 * meanIntervalMs);
      await inject();
      await sleep(fraction() ** 2 * 2.5 * SESSION_TIMEOUT_MS);
      await heal();
    });
  const injectClientFault = (client) => CLIENT_FAULTS[Math.floor(fraction() * CLIENT_FAULTS.length)](cluster, client);
  const healClient = (client) => {
    cluster.heal(client);
    cluster.resume(client);
  };
  const tasks = [
    runFaultLoop(
      15 * SESSION_TIMEOUT_MS,
      () => cluster.stop(),
      () => cluster.start(),
    ),
    ...clients.map((client) =>
      runFaultLoop(
        1.5 * SESSION_TIMEOUT_MS,
        () => injectClientFault(client),
        () => healClient(client),
      ),
    ),
    ...(work ? clients.map((client, index) => repeatUntilEnd(() => work(client, index))) : []),
  ];
  await cluster.run(Promise.all(tasks), durationMs + 100 * SESSION_TIMEOUT_MS);
  await cluster.advance(2 * SESSION_TIMEOUT_MS);
  await cluster.run(Promise.all(cluster.clients.map((client) => waitForState(client, 'connected'))));
}
