import { isDeepStrictEqual } from 'node:util';
import { OPEN_ACL } from '../../model/acl.ts';
import { MalformedDataError } from '../../model/error-base.ts';
import { MAX_REQUEST_BYTES } from '../../model/limits.ts';
import { CONFIG_PATH, getParentPath, findPathError } from '../../model/path.ts';
import { StorageError } from '../../model/storage-error.ts';
import { CommitStamp } from '../../model/zxid.ts';
import { findWriterPid } from '../../runtime/node/host.ts';
import { isValidGrantee } from '../../tree/access-control.ts';
import type { Znode } from '../../tree/znode.ts';
import type { DataLocation, SeedTarget } from '../data-location.ts';
import { seedDataDirectory, type SeedReport, type SeedSource } from '../seed-data-directory.ts';
import { computeDataId } from '../data-id.ts';
import { withErrorContext } from '../error-context.ts';
import { ProgressTracker, type ProgressOptions } from '../progress-tracker.ts';
import { buildTree } from './build-tree.ts';
import { listZooKeeperDirectory, readAcceptedEpoch, readZooKeeperDirectory } from './zookeeper-directory.ts';
import {
  CONTAINER_OWNER,
  TreeDigest,
  TTL_OWNER,
  UNKNOWN_ACL,
  type StoredNode,
  type ZooKeeperState,
} from './zookeeper-state.ts';

/** Options of {@link importZooKeeper}. */
export interface ImportOptions extends ProgressOptions {
  /** Accepts a directory that has no transaction log, and therefore lacks the writes after its snapshot. */
  readonly snapshotOnly?: boolean | undefined;
  /** Accepts a tree that does not match the digest in ZooKeeper's log. */
  readonly ignoreDigest?: boolean | undefined;
}

const QUOTA_LIMIT_PATTERN = /^\/zookeeper\/quota\/.+\/zookeeper_limits$/;
const QUOTA_USAGE_PATTERN = /^\/zookeeper\/quota\/.+\/zookeeper_stats$/;

/** The fields that determine when a znode is deleted automatically. */
type Lifetime = Partial<Pick<Znode, 'owner' | 'expiryPolicy'>>;

/** Decodes an `ephemeralOwner` that marks a container or TTL znode. Returns undefined for any other value. */
function decodeExtendedOwner(owner: bigint): Lifetime | undefined {
  if (owner === CONTAINER_OWNER) return { expiryPolicy: 'container' };
  return owner >> 40n === TTL_OWNER >> 40n ? { expiryPolicy: Number(owner - TTL_OWNER) } : undefined;
}

function validateZnode({ nodes }: ZooKeeperState, path: string, { acl, data }: StoredNode): void {
  if (!nodes.has(getParentPath(path))) throw new MalformedDataError(`the znode ${path} has no parent`);
  if (acl === UNKNOWN_ACL) throw new MalformedDataError(`the ACL of the znode ${path} is missing`);
  const problem = (data?.length ?? 0) > MAX_REQUEST_BYTES ? 'its data exceeds 1 MiB' : findPathError(path);
  if (problem === undefined) return;
  throw new StorageError(`Cannot import the znode ${path}: ${problem}. Fix it in ZooKeeper first.`);
}

interface ScanResult {
  readonly digest: TreeDigest;
  /** The distinct nonzero `ephemeralOwner` values. */
  readonly owners: Set<bigint>;
  /**
   * Its time is the latest mtime. Only the log has the time of the last write, and some imports do not replay the log.
   */
  readonly stamp: CommitStamp;
}

/**
 * Validates every znode, and warns about features that behave differently in quorate. It discards the values that each
 * ZooKeeper server computes locally, so that imports with the same id contain the same tree.
 */
async function scanZnodes(state: ZooKeeperState, tracker: ProgressTracker): Promise<ScanResult> {
  let timeMs = 0;
  const digest = new TreeDigest();
  const owners = new Set<bigint>();
  const firstPathByWarning = new Map<string, string>();
  const recordWarning = (warning: string, path: string): void => void firstPathByWarning.getOrInsert(warning, path);
  await tracker.forEach('Validating znodes', state.nodes.size, state.nodes, ([path, node]) => {
    validateZnode(state, path, node);
    digest.add(path, node);
    if (node.ephemeralOwner !== 0n) owners.add(node.ephemeralOwner);
    if (path !== CONFIG_PATH) timeMs = Math.max(timeMs, node.modified.timeMs);
    if (QUOTA_USAGE_PATTERN.test(path)) node.data = '';
    if (QUOTA_LIMIT_PATTERN.test(path)) recordWarning('Quotas are kept as znodes, but not enforced', path);
    if (node.acl === OPEN_ACL) return;
    for (const entry of node.acl) {
      if (!isValidGrantee(entry))
        recordWarning(`ACL entries of the scheme ${entry.scheme} are kept, but match no client`, path);
    }
  });
  for (const [warning, path] of firstPathByWarning) tracker.warnings.push(`${warning}. The first is at ${path}.`);
  return { digest, owners, stamp: new CommitStamp(state.stamp.epoch, state.stamp.counter, timeMs) };
}

/**
 * Sets each znode's `owner` or `expiryPolicy`, and returns the timeouts of the sessions that own ephemerals. Sessions
 * are renumbered from 1, because ZooKeeper's session ids have 64 bits and quorate's have 53.
 */
function assignLifetimes(state: ZooKeeperState, owners: ReadonlySet<bigint>): Map<number, number> {
  const lifetimes = new Map<bigint, Lifetime>();
  const sessions = new Map<number, number>();
  for (const owner of [...owners].sort((a, b) => (a < b ? -1 : 1))) {
    const timeoutMs = state.sessions.get(owner);
    const lifetime = timeoutMs === undefined ? decodeExtendedOwner(owner) : { owner: sessions.size + 1 };
    if (timeoutMs !== undefined) sessions.set(sessions.size + 1, timeoutMs);
    if (lifetime) lifetimes.set(owner, lifetime);
    // Delete the ephemerals of an unknown session, as ZooKeeper does at startup.
    else state.closeSession(owner, []);
  }
  for (const node of state.nodes.values()) {
    if (node.ephemeralOwner !== 0n) Object.assign(node, lifetimes.get(node.ephemeralOwner));
  }
  return sessions;
}

/** Reads ZooKeeper's files into a tree. Throws a `MalformedDataError` if data is missing or corrupt. */
export async function readZooKeeperTree(
  location: DataLocation,
  options: ImportOptions,
  tracker: ProgressTracker,
): Promise<SeedSource> {
  const directory = await listZooKeeperDirectory(location);
  if (directory.logs.length === 0 && directory.snapshots.length > 0 && !options.snapshotOnly) {
    throw new StorageError(
      `${directory.logPath} contains no transaction log, so the writes after the last snapshot would be lost. ` +
        "Specify ZooKeeper's dataLogDir. If there is no log, import with --snapshot-only.",
    );
  }
  const state = await readZooKeeperDirectory(directory, tracker);
  // ZooKeeper 3.4 has no /zookeeper/config.
  state.addReservedNodes();
  const { digest, owners, stamp } = await scanZnodes(state, tracker);
  const { nodes, recordedDigest = digest.utf8 } = state;
  if (recordedDigest !== digest.utf8 && recordedDigest !== digest.ascii) {
    const problem = 'tree does not match the digest that ZooKeeper recorded';
    if (!options.ignoreDigest) {
      throw new MalformedDataError(
        `the ${problem}, so a log may be missing. If this occurs on every server, import with --ignore-digest`,
      );
    }
    tracker.warnings.push(`The ${problem}.`);
  }
  const tree = await buildTree({ stamp, nodes, sessions: assignLifetimes(state, owners) }, tracker);
  if (!isDeepStrictEqual(directory, await listZooKeeperDirectory(location))) {
    throw new StorageError(`The files in ${directory.logPath} changed while they were read. Stop ZooKeeper first.`);
  }
  return {
    tree,
    id: computeDataId(stamp.epoch, stamp.counter, String(digest.utf8)),
    epoch: await readAcceptedEpoch(directory),
  };
}

/** An idle ZooKeeper server modifies no file, but keeps its log open and may still acknowledge writes. */
async function validateZooKeeperStopped(location: DataLocation): Promise<void> {
  const logPath = (await listZooKeeperDirectory(location)).logs.at(-1)?.path;
  const writerPid = logPath === undefined ? undefined : await findWriterPid(logPath);
  if (writerPid === undefined) return;
  throw new StorageError(
    `Process ${writerPid} has ${String(logPath)} open for writing, and later writes would be lost. ` +
      'Stop ZooKeeper first.',
  );
}

/** Seeds an unused data directory from the files of a stopped ZooKeeper server, which are only read. */
export function importZooKeeper(
  location: DataLocation,
  target: SeedTarget,
  options: ImportOptions = {},
): Promise<SeedReport> {
  const tracker = new ProgressTracker(options);
  return seedDataDirectory(target, tracker, () =>
    withErrorContext(`Cannot import ${location.dataDir}`, async () => {
      await validateZooKeeperStopped(location);
      return readZooKeeperTree(location, options, tracker);
    }),
  );
}
