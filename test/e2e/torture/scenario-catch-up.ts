// A follower that has missed many znodes catches up under write load, with the default settings.
import { isDeepStrictEqual } from 'node:util';
import { getNowMs } from './history.ts';
import { startServers, stopServers, sumField } from './servers.ts';
import { WriteLoad } from './write-load.ts';

const ZNODES_PER_PARENT = 1000;
const DATA = 'x'.repeat(100);
const WRITE_CONCURRENCY = 8;
const CATCH_UP_TIMEOUT_MS = 300_000;

/** Creates `znodeCount` znodes, and returns the paths of the parents among them. */
async function populateTree(run, client, znodeCount) {
  const parentPaths = [];
  for (let createdCount = 0; createdCount < znodeCount; createdCount += ZNODES_PER_PARENT) {
    const parentPath = `/parent-${parentPaths.length}`;
    const childCount = Math.min(ZNODES_PER_PARENT, znodeCount - createdCount) - 1;
    const childPaths = Array.from({ length: childCount }, (_, index) => `${parentPath}/${index}`);
    await Promise.all([parentPath, ...childPaths].map((path) => client.create(path, DATA)));
    if (parentPaths.push(parentPath) % 100 === 0) run.printProgress(`${createdCount + 1 + childCount} znodes`);
  }
  return parentPaths;
}

export async function runCatchUpScenario(run, { znodes: znodeCount, servers: serverCount = 3 }) {
  run.printProgress(`One follower of ${serverCount} servers lags by ${znodeCount} znodes`);
  const servers = await startServers(run, serverCount);
  const leader = servers.find(({ status }) => status === 'leading');
  const follower = servers.find((server) => server !== leader);
  await follower.stop('SIGKILL');
  const leaderClient = await leader.connect();
  const parentPaths = await populateTree(run, leaderClient, znodeCount);

  const load = await WriteLoad.start([leaderClient], WRITE_CONCURRENCY);
  const startMs = getNowMs();
  await follower.ensureRunning();
  await run.waitUntil('the follower to serve', () => follower.status === 'following', CATCH_UP_TIMEOUT_MS);
  const followerClient = await follower.connect();
  await followerClient.sync();
  const elapsedMs = getNowMs() - startMs;
  await load.stop();

  // A parent's stat has its child count and the zxid of its last child change, so it summarises the children.
  const [expectedStats, actualStats] = await Promise.all(
    [leaderClient, followerClient].map((client) => Promise.all(parentPaths.map((path) => client.exists(path)))),
  );
  if (!isDeepStrictEqual(actualStats, expectedStats)) run.fail("The follower's znodes differ from the leader's.");
  if (sumField(servers, 'electionsWon') !== 1) run.fail('An unexpected election occurred. See timeline.log.');
  const { rssBytes } = await follower.getResourceUsage();
  await Promise.all([leaderClient.close(), followerClient.close()]);
  await stopServers(servers);
  return {
    'znodes caught up': sumField(actualStats, 'numChildren') + actualStats.length,
    'time from restart to first sync, ms': Math.round(elapsedMs),
    'snapshot transfers': follower.generation,
    'writes during catch-up': load.writeCount,
    'maximum write latency, ms': Math.round(load.maxLatencyMs),
    'follower RSS, MiB': Math.round(rssBytes / 2 ** 20),
  };
}
