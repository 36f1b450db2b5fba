import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual, promisify } from 'node:util';
import { connect, digestAclEntry, OPEN_ACL } from 'quorate';
import { expect, onTestFinished, test } from 'vitest';
import { CLI_PATH } from '../../docs/examples/tour/ensemble.ts';
import { allocatePorts } from '../../docs/examples/tour/ports.ts';
import { inspectData } from '../../src/data-tools/inspect.ts';
import { dumpZnodes, startStandaloneServer } from '../src/data-tools/support.ts';
import { ReplicaEnsemble } from '../adapters/zab/replica-ensemble.ts';
import { createTempDirectory } from '../adapters/zab/support.ts';
import { startApacheZooKeeper } from './apache-zookeeper.ts';

const WRITERS = 20;
const ZNODES_PER_ROUND = 10;
const LONG_TIMEOUT_MS = 600_000;
const SHARED_ACL = [...OPEN_ACL, digestAclEntry({ user: 'user', password: 'secret' })];

/** Creates settings under which ZooKeeper takes about five snapshots while `znodes` znodes are created. */
const createSettings = (znodes) => ({
  dataDir: createTempDirectory(),
  dataLogDir: createTempDirectory(),
  snapCount: znodes / 5,
  preAllocSize: 1024,
  forceSync: 'no',
  extendedTypesEnabled: true,
  maxSessionTimeout: LONG_TIMEOUT_MS,
});

async function startZooKeeper(overrides, id) {
  const zooKeeper = await startApacheZooKeeper({ id, overrides });
  let stopped;
  const kill = () => (stopped ??= zooKeeper.stop());
  onTestFinished(kill);
  return { target: zooKeeper.targets[0], kill };
}

/** Adds ten lasting znodes, using every transaction type. */
async function writeRound(client, basePath, round) {
  const roundPath = `${basePath}/größe-${round}`;
  const create = (name, options) => ({
    op: 'create',
    path: `${roundPath}/${name}`,
    data: `${name} ${round}`,
    ...options,
  });
  await Promise.all([
    client.create(roundPath, Buffer.of(0, 255, round % 256)),
    client.multi([create('a'), create('b', { acl: SHARED_ACL }), create('gone'), create('n-', { sequential: true })]),
    client.multi([create('box', { container: true }), create('box/in'), create('unused', { container: true })]),
    client.create(`${roundPath}/ttl`, '', { ttlMs: LONG_TIMEOUT_MS }),
    client.create(`${roundPath}/mine`, '', { ephemeral: true }),
    client.create(`${basePath}/job-`, 'x'.repeat(round % 300), { sequential: true }),
    client.multi([
      { op: 'delete', path: `${roundPath}/gone` },
      { op: 'set', path: basePath, data: String(round) },
    ]),
    client.setAcl(`${roundPath}/a`, SHARED_ACL),
    expect(client.multi([create('never'), create('a')])).rejects.toMatchObject({ code: 'NODE_EXISTS' }),
    // Updates to old znodes are what a fuzzy snapshot reflects only partly.
    client.set(`${basePath}/größe-${round >> 1}/a`, String(round)),
  ]);
}

/** Resolves once `znodes` znodes exist, and keeps writing until `stop` is called. */
async function startLoad(target, znodes) {
  const client = await connect(target, { sessionTimeoutMs: LONG_TIMEOUT_MS });
  onTestFinished(() => client.close());
  const controller = new AbortController();
  const { signal } = controller;
  const targetReached = Promise.withResolvers<void>();
  let createdCount = 0;
  const runWriter = async (basePath) => {
    await client.create(basePath);
    for (let round = 0; !signal.aborted; round++) {
      await writeRound(client, basePath, round);
      if ((createdCount += ZNODES_PER_ROUND) >= znodes) targetReached.resolve();
      if (round % 100 > 0) continue;
      await using shortLivedClient = await connect(target, { sessionTimeoutMs: LONG_TIMEOUT_MS, signal });
      await shortLivedClient.create(`${basePath}/short-lived`, '', { ephemeral: true, signal });
    }
  };
  const writers = Array.from({ length: WRITERS }, (_, index) => runWriter(`/app-${index}`));
  await Promise.race([targetReached.promise, ...writers]);
  const stop = () => {
    controller.abort();
    return Promise.allSettled(writers);
  };
  return { client, stop };
}

function hashFiles({ dataDir, dataLogDir }) {
  return [dataDir, dataLogDir].flatMap((directory) =>
    readdirSync(join(directory, 'version-2')).map((name) => {
      const bytes = readFileSync(join(directory, 'version-2', name));
      return `${name} ${createHash('sha1').update(bytes).digest('hex')}`;
    }),
  );
}

async function runImport({ dataDir, dataLogDir }, targetDirectory, id) {
  const args = ['import', targetDirectory, '--id', String(id), '--from', dataDir, '--from-log', dataLogDir, '--json'];
  return JSON.parse((await promisify(execFile)(process.execPath, [CLI_PATH, ...args])).stdout);
}

function findDifferences(actual, reference) {
  const paths = [...new Set([...Object.keys(actual), ...Object.keys(reference)])];
  const differing = paths.filter((path) => !isDeepStrictEqual(actual[path], reference[path]));
  return differing.slice(0, 5).map((path) => ({ path, actual: actual[path], reference: reference[path] }));
}

test.each([
  [100_000, ''],
  [5000, 'gz'],
  [5000, 'snappy'],
])(
  'the directory of a ZooKeeper server that was killed under load, with %i znodes and compression "%s", imports every znode unchanged',
  { timeout: LONG_TIMEOUT_MS },
  async (znodes, compression) => {
    const settings = { ...createSettings(znodes), 'snapshot.compression.method': compression };
    const first = await startZooKeeper(settings);
    const load = await startLoad(first.target, znodes);
    await first.kill();
    await Promise.all([load.stop(), load.client.close()]);

    const [before, dataDir] = [hashFiles(settings), createTempDirectory()];
    const snapshots = before.filter((file) => new RegExp(`^snapshot\\.[\\da-f]+\\.?${compression} `).test(file));
    expect(snapshots.length).toBeGreaterThan(2);
    const report = await runImport(settings, dataDir, 1);
    expect(report.znodes).toBeGreaterThan(znodes);
    expect(hashFiles(settings)).toEqual(before);

    // The reference is what ZooKeeper itself recovers from the same files.
    await using zooKeeperClient = await connect((await startZooKeeper(settings)).target, {
      sessionTimeoutMs: LONG_TIMEOUT_MS,
    });
    const { client: quorateClient } = await startStandaloneServer({ dataDir }, {}, { containerCheckIntervalMs: 100 });
    const [actualZnodes, referenceZnodes] = await Promise.all([dumpZnodes(quorateClient), dumpZnodes(zooKeeperClient)]);
    expect(Object.keys(referenceZnodes).length).toBeGreaterThan(znodes);
    expect(findDifferences(actualZnodes, referenceZnodes)).toEqual([]);

    const createSequential = (client) => client.createWithStat('/app-0/job-', '', { sequential: true });
    const [actualCreated, referenceCreated] = [
      await createSequential(quorateClient),
      await createSequential(zooKeeperClient),
    ];
    expect(actualCreated.path).toBe(referenceCreated.path);
    expect(actualCreated.stat.czxid).toBeGreaterThan(referenceCreated.stat.czxid);
    await quorateClient.delete('/app-0/größe-0/box/in');
    await expect.poll(() => quorateClient.exists('/app-0/größe-0/box')).toBeUndefined();
  },
);

test(
  'each member of an ensemble imports its own directory, and they form one ensemble',
  { timeout: LONG_TIMEOUT_MS },
  async () => {
    const [ids, ports, replicas] = [[1, 2, 3], await allocatePorts(6), new ReplicaEnsemble()];
    const members = Object.fromEntries(
      ids.map((id) => [`server.${id}`, `127.0.0.1:${ports[id - 1]}:${ports[id + 2]}`]),
    );
    const settings = ids.map(() => ({ ...createSettings(2000), ...members, initLimit: 200, syncLimit: 200 }));
    for (const id of ids) writeFileSync(join(settings[id - 1].dataDir, 'myid'), String(id));
    const servers = await Promise.all(ids.map((id) => startZooKeeper(settings[id - 1], id)));
    const load = await startLoad(servers[0].target, 2000);
    await load.stop();
    const expected = await dumpZnodes(load.client);
    // The last write must be on every disk, and not only on a majority.
    const getLastZxid = async ({ dataDir, dataLogDir }) => (await inspectData(dataDir, { logDir: dataLogDir })).zxid;
    await expect.poll(async () => new Set(await Promise.all(settings.map(getLastZxid))).size).toBe(1);
    await Promise.all(servers.map(({ kill }) => kill()));

    const reports = [];
    for (const id of ids)
      reports.push(await runImport(settings[id - 1], (replicas.dataDirs[id] = createTempDirectory()), id));
    expect(new Set(reports.map(({ id }) => id)).size).toBe(1);
    await replicas.start(ids, ids);
    await using client = await connect(replicas.running[3]);
    expect(findDifferences(await dumpZnodes(client), expected)).toEqual([]);
  },
);
