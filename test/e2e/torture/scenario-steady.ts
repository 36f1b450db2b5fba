// Full write load with the default settings and no faults. It must cause no election and no session expiry.
import { setTimeout as delay } from 'node:timers/promises';
import { getNowMs } from './history.ts';
import { startServers, stopServers, sumField } from './servers.ts';
import { WriteLoad } from './write-load.ts';

const WRITE_CONCURRENCY_PER_CLIENT = 500;
const REPORT_INTERVAL_MS = 15_000;
const READ_INTERVAL_MS = 200;

const toMib = (bytes) => Math.round(bytes / 2 ** 20);

/** Connects a client that owns an ephemeral znode. The run fails if its session expires. */
async function connectEphemeralOwner(run, server, role) {
  const client = await server.connect();
  const path = await client.create(`/${role}-${server.id}`, '', { ephemeral: true });
  client.state$.subscribe((state) => {
    if (state === 'expired') run.fail(`The session that owns ${path} expired.`);
  });
  return { client, path, sessionId: client.session.id };
}

export async function runSteadyScenario(run, { minutes = 1, servers: serverCount = 3 }) {
  run.printProgress(`Full write load on ${serverCount} servers for ${minutes} minutes`);
  const servers = await startServers(run, serverCount);
  const connectOwners = (role) => Promise.all(servers.map((server) => connectEphemeralOwner(run, server, role)));
  const [idleOwners, readers, writers] = await Promise.all(['idle', 'reading', 'writing'].map(connectOwners));
  const statusChangeCount = sumField(servers, 'statusChangeCount');
  const readTimer = setInterval(() => readers.forEach(({ client, path }) => client.get(path)), READ_INTERVAL_MS);
  const writerClients = writers.map(({ client }) => client);
  const load = await WriteLoad.start(writerClients, WRITE_CONCURRENCY_PER_CLIENT);

  const startMs = getNowMs();
  const endMs = startMs + minutes * 60_000;
  const peak = { rssBytes: 0, diskBytes: 0 };
  while (getNowMs() < endMs) {
    const previous = { timeMs: getNowMs(), writeCount: load.writeCount };
    await delay(Math.min(REPORT_INTERVAL_MS, endMs - getNowMs()));
    if (sumField(servers, 'statusChangeCount') !== statusChangeCount) {
      run.fail("A server's status changed. See timeline.log.");
    }
    const usages = await Promise.all(servers.map((server) => server.getResourceUsage()));
    for (const field in peak) peak[field] = Math.max(peak[field], ...usages.map((usage) => usage[field]));
    const rate = Math.round(((load.writeCount - previous.writeCount) * 1000) / (getNowMs() - previous.timeMs));
    const formatUsage = (field) => usages.map((usage) => toMib(usage[field])).join(', ');
    run.printProgress(`${rate} writes/s; RSS ${formatUsage('rssBytes')} MiB; disk ${formatUsage('diskBytes')} MiB`);
  }
  clearInterval(readTimer);
  await load.stop();
  const elapsedMs = getNowMs() - startMs;

  const owners = [...idleOwners, ...readers, ...writers];
  for (const { client, path, sessionId } of owners) {
    await client.sync();
    if ((await client.exists(path))?.ephemeralOwner !== sessionId) run.fail(`The ephemeral znode ${path} was deleted.`);
  }
  if (sumField(servers, 'electionsWon') !== 1) run.fail('An unexpected election occurred. See timeline.log.');
  await Promise.all(owners.map(({ client }) => client.close()));
  await stopServers(servers);
  return {
    writes: load.writeCount,
    'writes per second': Math.round((load.writeCount * 1000) / elapsedMs),
    'maximum write latency, ms': Math.round(load.maxLatencyMs),
    'live sessions': owners.length,
    'peak server RSS, MiB': toMib(peak.rssBytes),
    'peak server disk usage, MiB': toMib(peak.diskBytes),
  };
}
