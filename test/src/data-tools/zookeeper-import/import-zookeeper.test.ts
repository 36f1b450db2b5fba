import { readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { connect, startReplica } from 'quorate';
import { zab } from 'quorate/adapters/zab';
import { expect, test } from 'vitest';
import { OPEN_ACL } from '../../../../src/model/acl.ts';
import { toStat } from '../../../../src/model/stat.ts';
import { INITIAL_STAMP } from '../../../../src/model/zxid.ts';
import { ProgressTracker } from '../../../../src/data-tools/progress-tracker.ts';
import { buildTree } from '../../../../src/data-tools/zookeeper-import/build-tree.ts';
import { importZooKeeper, readZooKeeperTree } from '../../../../src/data-tools/zookeeper-import/import-zookeeper.ts';
import { createStoredNode } from '../../../../src/data-tools/zookeeper-import/zookeeper-state.ts';
import { inspectData } from '../../../../src/data-tools/inspect.ts';
import { MAX_UNPACKED_ENTRIES } from '../../../../src/collections/string-set.ts';
import { createTempDirectory } from '../../../adapters/zab/support.ts';
import { dumpZnodes, readFiles, createTarget, startStandaloneServer } from '../support.ts';
import { CONTAINER_OWNER, encodeInt, WORLD_ACL, getTtlOwner, ZooKeeperModel } from './zookeeper-model.ts';

const SESSION = 0x0100_0000_0000_0001n;
const OTHER_SESSION = -0x7000_0000_0000_0000n;
const SHARED_ACL = [...WORLD_ACL, { perms: 1, scheme: 'digest', id: 'user:hash' }];

function createZnodes(zk, ...paths) {
  for (const path of paths) zk.commit(zk.create(path, `in ${path}`));
  return zk;
}

function commitAllTransactionTypes(zk, parentPath) {
  createZnodes(zk, parentPath, `${parentPath}/gone`, `${parentPath}/größe`);
  zk.commit(zk.create(`${parentPath}/null`, null, { type: 15, acl: SHARED_ACL }));
  zk.commit(zk.create(`${parentPath}/box`, '', { owner: CONTAINER_OWNER }));
  zk.commit(zk.create(`${parentPath}/old-box`, '', { owner: CONTAINER_OWNER }));
  zk.commit(zk.delete(`${parentPath}/old-box`));
  zk.commit(zk.create(`${parentPath}/ttl`, '', { owner: getTtlOwner(2 ** 40 - 1) }));
  zk.commit(zk.create(`${parentPath}/lock`, '', { owner: SESSION }));
  zk.openSession(OTHER_SESSION);
  zk.commit(zk.create(`${parentPath}/left`, '', { owner: OTHER_SESSION }), OTHER_SESSION);
  zk.closeSession(OTHER_SESSION);
  zk.commit(
    zk.multi(
      zk.check(parentPath),
      zk.delete(`${parentPath}/gone`),
      zk.create(`${parentPath}/new`),
      zk.set(parentPath, 'changed'),
    ),
  );
  zk.commit(zk.failedMulti(`${parentPath}/never`));
  zk.commit(zk.setAcl(parentPath, SHARED_ACL));
  zk.commit(zk.set('/zookeeper/config', 'server.1=old:2888:3888:participant', 16));
  zk.commit(zk.error());
}

/** Creates a model whose transactions belong to `SESSION` unless another session is specified. */
function createModel(options, timeoutMs) {
  const zk = new ZooKeeperModel(options);
  const commit = zk.commit.bind(zk);
  zk.commit = (step, session = SESSION) => commit(step, session);
  zk.openSession(SESSION, timeoutMs);
  return zk;
}

async function importAndStart(source, options) {
  const target = createTarget();
  const report = await importZooKeeper(source, target, options);
  return { report, ...(await startStandaloneServer(target, {}, { containerCheckIntervalMs: 10 })) };
}

async function expectImportRejected(source, message) {
  const target = createTarget();
  await expect(importZooKeeper(source, target)).rejects.toThrow(message);
  expect(readFiles(target.dataDir)).toEqual({});
}

function editFile(source, name, change) {
  const path = join(source.dataDir, 'version-2', name);
  const bytes = readFileSync(path);
  writeFileSync(path, change(bytes) ?? bytes);
}

const flipBit = (offset) => (bytes) => void (bytes[offset < 0 ? bytes.length + offset : offset] ^= 0x10);
const PADDING_BYTES = 5000;

test.each([
  ['a plain snapshot', '', {}],
  ['a gzip snapshot, in an ensemble', '.gz', { epoch: 7n }],
  ['a snappy snapshot', '.snappy', { closedPaths: false }],
  ['no digests', '', { digests: false, closedPaths: false }],
])('every transaction type is imported, from the log and from %s', async (_, suffix, options) => {
  const zk = createModel(options);
  commitAllTransactionTypes(zk, '/before');
  zk.takeSnapshot({ suffix });
  zk.startNewEpoch();
  commitAllTransactionTypes(zk, '/after');
  const source = zk.save(createTempDirectory(), createTempDirectory());
  rmSync(join(source.dataDir, 'version-2/snapshot.0'));
  const before = [readFiles(source.dataDir), readFiles(source.logDir)];
  const { client, report } = await importAndStart(source);
  expect(await dumpZnodes(client)).toEqual(zk.expectedZnodes);
  expect(report).toMatchObject({ znodes: zk.nodes.size, sessions: 1, ephemerals: 2, warnings: [] });
  expect([readFiles(source.dataDir), readFiles(source.logDir)]).toEqual(before);

  expect((await client.get('/zookeeper/config')).data).toHaveLength(0);
  const { path, stat } = await client.createWithStat('/before/n-', '', { sequential: true });
  expect(path).toBe('/before/n-0000000009');
  expect(stat.czxid).toBeGreaterThan(zk.zxid);
  for (const containerPath of ['/before/box', '/after/box']) {
    await client.delete(await client.create(`${containerPath}/child`));
    await expect.poll(() => client.exists(containerPath)).toBeUndefined();
  }
});

test('a fuzzy snapshot taken during arbitrary writes replays to the exact tree', async () => {
  const directory = createTempDirectory();
  const paths = ['/a', '/a/b', '/a/b/c', '/a/d', '/e', '/e/f'];
  const operations = fc.array(fc.tuple(fc.nat(5), fc.constantFrom(...paths)), { minLength: 60, maxLength: 60 });
  const property = fc.asyncProperty(operations, fc.nat(6), async (pending, writesPerZnode) => {
    const zk = createModel();
    const commitOperations = (count) => {
      for (const [kind, path] of pending.splice(0, count)) {
        const parent = zk.nodes.get(path.replace(/\/.$/, '') || '/');
        const acl = [...WORLD_ACL, { perms: kind, scheme: 'digest', id: `${path}:${zk.zxid}` }];
        if (!zk.nodes.has(path)) {
          if (parent?.owner === 0n) zk.commit(zk.create(path, path, { acl, owner: kind === 0 ? SESSION : 0n }));
        } else if (kind === 0) zk.commit(zk.set(path, String(zk.zxid)));
        else if (kind === 1) zk.commit(zk.setAcl(path, acl));
        else if (kind === 2) for (const step of ['closeSession', 'openSession']) zk[step](SESSION);
        else {
          const subtreePaths = paths.filter((other) => other.startsWith(path) && zk.nodes.has(other)).reverse();
          zk.commit(zk.multi(...subtreePaths.map(zk.delete), ...(kind === 3 ? [zk.create(path)] : [])));
        }
      }
    };
    pending = [...pending];
    commitOperations(20);
    zk.takeSnapshot({ beforeEachZnode: () => commitOperations(writesPerZnode) });
    commitOperations(2);
    rmSync(join(directory, 'version-2'), { recursive: true, force: true });
    const tracker = new ProgressTracker({});
    const { tree } = await readZooKeeperTree(zk.save(directory), {}, tracker);
    expect(tracker.problems).toEqual([]);
    expect(tree.nodes.size).toBe(zk.nodes.size);
    for (const [path, expected] of Object.entries(zk.expectedZnodes)) {
      const node = tree.nodes.get(path);
      expect({ ...toStat(node), data: node.data, acl: node.acl, isEphemeral: node.owner !== null }).toMatchObject(
        expected,
      );
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test('an ephemeral znode remains for a full timeout of its old session, and that session cannot be resumed', async () => {
  const zk = createModel({}, 600_000);
  zk.openSession(OTHER_SESSION, 100);
  zk.commit(zk.create('/held', '', { owner: SESSION }));
  zk.commit(zk.create('/lapsing', '', { owner: OTHER_SESSION }), OTHER_SESSION);
  zk.commit(zk.create('/ownerless', '', { owner: 5n }), 5n);
  const { client, replica, report } = await importAndStart(zk.save(createTempDirectory()));
  expect(report).toMatchObject({ sessions: 2, ephemerals: 2 });
  const { ephemeralOwner } = await client.exists('/held');
  for (const sessionId of [SESSION, ephemeralOwner]) {
    const handshake = { sessionId, password: Buffer.alloc(16), timeoutMs: 1000, lastZxidSeen: zk.zxid };
    const isExpired = new Promise((resolve) =>
      replica.openConnection(handshake, { onClose: (_, expired) => resolve(expired) }),
    );
    expect(await isExpired).toBe(true);
  }
  await expect.poll(() => client.children('/').then((names) => names.sort())).toEqual(['held', 'zookeeper']);
});

test("a TTL continues from the znode's mtime in ZooKeeper", async () => {
  const [zk, hourMs] = [createModel(), 3_600_000];
  zk.time -= hourMs;
  for (const name of ['snapshot', 'log']) {
    zk.commit(zk.create(`/${name}-due`, '', { owner: getTtlOwner(hourMs / 2) }));
    zk.commit(zk.create(`/${name}-later`, '', { owner: getTtlOwner(hourMs * 2) }));
    if (name === 'snapshot') zk.takeSnapshot();
  }
  const { client } = await importAndStart(zk.save(createTempDirectory()));
  await expect
    .poll(async () => (await client.children('/')).sort())
    .toEqual(['log-later', 'snapshot-later', 'zookeeper']);
});

test('a server does not start on a directory with ZooKeeper data until that is imported', async () => {
  const location = createZnodes(createModel(), '/a').save(createTempDirectory());
  await expect(startReplica(zab(location))).rejects.toThrow('quorate import');
  expect(await inspectData(location.dataDir)).toMatchObject({ kind: 'zookeeper', verdict: 'intact', znodes: 5 });
  await importZooKeeper(location, { id: 1, ...location });
  await expect(importZooKeeper(location, { id: 1, ...location })).rejects.toThrow('Nothing was changed');
  await using replica = await startReplica(zab(location));
  await using client = await connect(replica);
  expect(await client.exists('/a')).toBeDefined();
});

test('servers with the same history import to the same id, regardless of their snapshots', async () => {
  const zk = createZnodes(createModel(), '/a');
  const name = zk.takeSnapshot();
  const getImportId = async () => (await importZooKeeper(zk.save(createTempDirectory()), createTarget())).id;
  const behind = await getImportId();
  createZnodes(zk, '/b');
  const ahead = await getImportId();
  zk.files.delete(name);
  expect(await getImportId()).toBe(ahead);
  zk.files.delete('snapshot.0');
  expect(await getImportId()).toBe(ahead);
  expect(behind).not.toBe(ahead);
});

test.each([
  ['', 'is empty', () => Buffer.alloc(0)],
  ['', 'is truncated', (bytes) => bytes.subarray(0, 200)],
  ['', 'has a flipped bit', flipBit(150)],
  ['.gz', 'is truncated', (bytes) => bytes.subarray(0, 60)],
  ['.gz', 'has a flipped bit', flipBit(40)],
  ['.snappy', 'is truncated', (bytes) => bytes.subarray(0, 60)],
  ['.snappy', 'has a flipped bit', flipBit(20)],
])('a snapshot%s that %s is skipped in favour of the previous one', async (suffix, _, corrupt) => {
  const zk = createZnodes(createModel(), '/a');
  const name = zk.takeSnapshot({ suffix });
  const source = createZnodes(zk, '/b').save(createTempDirectory());
  editFile(source, name, corrupt);
  expect(await importZooKeeper(source, createTarget())).toMatchObject({
    znodes: 6,
    warnings: [expect.stringContaining(name)],
  });
});

test.each([
  ['the file ends', (bytes) => bytes.subarray(0, -PADDING_BYTES - 20)],
  ['the file ends in its prefix', (bytes) => Buffer.concat([bytes.subarray(0, bytes.indexOf('in /b') - 50)])],
  ['zeros follow', (bytes) => void bytes.fill(0, bytes.length - PADDING_BYTES - 20)],
])('a last write that is torn where %s is skipped', async (_, tear) => {
  const source = createZnodes(createModel(), '/a', '/b').save(createTempDirectory());
  editFile(source, 'log.1', tear);
  expect(await importZooKeeper(source, createTarget())).toMatchObject({ zxid: '0x2', znodes: 5 });
});

test('a flipped bit anywhere before the last write, or in its content, is rejected', async () => {
  const zk = createZnodes(createModel({ digests: false }), '/a', '/b');
  const source = zk.save(createTempDirectory());
  const [header, first, second, last] = zk.files.get('log.1').map(({ length }) => length);
  const start = header + first;
  for (const offset of [0, ...Array.from({ length: second }, (_, index) => start + index), start + second + last - 2]) {
    editFile(source, 'log.1', flipBit(offset));
    await expect(readZooKeeperTree(source, {}, new ProgressTracker({}))).rejects.toThrow('log.1 cannot be replayed');
    editFile(source, 'log.1', flipBit(offset));
  }
});

test.each([1, 4080, 4090, 4096, 2 ** 20 - 60])(
  'a hole of %i zeros before a valid entry is rejected',
  async (length) => {
    const zk = createZnodes(createModel({ digests: false }), '/a');
    const chunks = zk.files.get('log.1');
    chunks.splice(2, 0, Buffer.alloc(length));
    await expectImportRejected(
      zk.save(createTempDirectory()),
      `corrupt at byte ${chunks[0].length + chunks[1].length}`,
    );
  },
);

test('a missing log file is detected at any position', async () => {
  const saveWithout = (zk, ...names) => {
    const source = zk.save(createTempDirectory());
    for (const name of names) rmSync(join(source.dataDir, 'version-2', name));
    return source;
  };
  const zk = createZnodes(createModel(), '/a');
  const second = zk.takeSnapshot();
  const third = createZnodes(zk, '/b').takeSnapshot({
    beforeEachZnode: () => zk.nodes.has('/c') || createZnodes(zk, '/c'),
  });
  await expectImportRejected(saveWithout(zk, 'log.4'), 'ends at 0x3, but a snapshot contains writes up to 0x4');
  await expectImportRejected(
    saveWithout(zk, third, 'log.3'),
    'the transactions between zxid 0x2 and zxid 0x4 are missing',
  );
  await expectImportRejected(saveWithout(zk, 'snapshot.0', second, third, 'log.1'), 'no valid snapshot');
  await expectImportRejected(saveWithout(zk, 'log.1', 'log.3', 'log.4'), 'dataLogDir');
  await expectImportRejected({ dataDir: createTempDirectory() }, 'contains no ZooKeeper snapshots or logs');

  const unfinished = saveWithout(zk, 'log.3', 'log.4');
  truncateSync(join(unfinished.dataDir, 'version-2', third), 10);
  await expectImportRejected(unfinished, 'ends at 0x2');
  const snapshotOnlySource = saveWithout(zk, third, 'log.1', 'log.3', 'log.4');
  expect(await importZooKeeper(snapshotOnlySource, createTarget(), { snapshotOnly: true })).toMatchObject({
    znodes: 5,
  });
});

test('the digest detects a lost transaction at the end of an epoch, which leaves no zxid gap', async () => {
  const zk = createZnodes(createModel({ epoch: 1n }), '/a', '/lost');
  zk.files.get('log.100000001').pop();
  zk.startNewEpoch();
  const source = createZnodes(zk, '/b').save(createTempDirectory());
  await expectImportRejected(source, 'does not match the digest');
  const report = await importZooKeeper(source, createTarget(), { ignoreDigest: true });
  expect(report.warnings).toEqual([expect.stringContaining('digest')]);
});

test('unsupported data is an error that names it, and unsupported features are warnings', async () => {
  const saveAfter = (step) => {
    const zk = createModel();
    zk.commit(step(zk));
    return zk.save(createTempDirectory());
  };
  await expectImportRejected(
    saveAfter((zk) => zk.create('/big', 'x'.repeat(2 ** 20))),
    '/big: its data exceeds 1 MiB',
  );
  await expectImportRejected(
    saveAfter((zk) => zk.create(`/${'x'.repeat(5000)}`)),
    'longer than 4096',
  );
  await expectImportRejected(
    saveAfter(() => () => [99, encodeInt(0)]),
    'unknown type 99',
  );
  const acl = [{ perms: 31, scheme: 'sasl', id: 'kafka' }];
  const quota = ['/zookeeper/quota/a', '/zookeeper/quota/a/zookeeper_limits'];
  const source = saveAfter((zk) => zk.multi(zk.create('/a', '', { acl }), ...quota.map((path) => zk.create(path))));
  const { warnings } = await importZooKeeper(source, { ...createTarget(), maxTreeBytes: 1000 });
  expect(warnings).toEqual([/sasl.*\/a\./, /Quotas/, /maxTreeBytes/].map((pattern) => expect.stringMatching(pattern)));
});

test('a directory that ZooKeeper is still writing to is rejected', async () => {
  const zk = createZnodes(createModel(), '/a');
  const source = zk.save(createTempDirectory());
  const beginStage = (stage) => stage === 'Building tree' && createZnodes(zk, '/b').save(source.dataDir);
  await expect(importZooKeeper(source, createTarget(), { progress: { beginStage, update() {} } })).rejects.toThrow(
    'Stop ZooKeeper',
  );
});

test('imports with the same id contain the same tree, regardless of server-local values', async () => {
  const usage = '/zookeeper/quota/a/zookeeper_stats';
  const zk = createZnodes(createModel(), '/a', '/zookeeper/quota/a', usage);
  zk.commit(zk.delete('/a'));
  const fromLog = await importAndStart(zk.save(createTempDirectory()));
  zk.nodes.get(usage).data = 'count=7,bytes=70';
  Object.assign(zk.nodes.get('/zookeeper/config'), { data: 'server.1=…', version: -1, mtime: zk.time + 5 });
  zk.takeSnapshot();
  const fromSnapshot = await importAndStart(zk.save(createTempDirectory()));
  const [logResult, snapshotResult] = await Promise.all(
    [fromLog, fromSnapshot].map(async ({ client, report: { id, writtenAt, treeBytes } }) => {
      return {
        id,
        writtenAt,
        treeBytes,
        znodes: await dumpZnodes(client),
        config: await client.get('/zookeeper/config'),
      };
    }),
  );
  expect(logResult).toEqual(snapshotResult);
});

test.runIf(process.platform === 'linux')('an idle ZooKeeper server that has its log open is rejected', async () => {
  const [source, target] = [createZnodes(new ZooKeeperModel(), '/a').save(createTempDirectory()), createTarget()];
  const log = await open(join(source.logDir, 'version-2/log.1'), 'r+');
  const importing = importZooKeeper(source, target).finally(() => log.close());
  await expect(importing).rejects.toThrow(`Process ${process.pid} has`);
  const reader = await open(join(source.logDir, 'version-2/log.1'), 'r');
  expect(await importZooKeeper(source, target).finally(() => reader.close())).toMatchObject({ znodes: 5 });
});

test('a tree large enough to be packed keeps every znode and child name', async () => {
  const names = Array.from({ length: MAX_UNPACKED_ENTRIES + 1 }, (_, index) => `n${index}`);
  const paths = ['/', ...names.map((name) => `/${name}`)];
  const nodes = new Map(paths.map((path) => [path, createStoredNode(path, OPEN_ACL, INITIAL_STAMP, 0n)]));
  const tree = await buildTree({ stamp: INITIAL_STAMP, nodes, sessions: new Map() }, new ProgressTracker({}));
  expect(tree.nodes.get('/').children.toSortedArray().join()).toBe(names.sort().join());
  expect(paths.filter((path) => tree.nodes.get(path)?.data !== path)).toEqual([]);
  expect(tree.nodes.size).toBe(paths.length);
});
