import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { connect, startReplica } from 'quorate';
import { zab } from 'quorate/adapters/zab';
import { onTestFinished } from 'vitest';
import { createBackup } from '../../../src/data-tools/backup.ts';
import { restoreBackup } from '../../../src/data-tools/restore.ts';
import { createTempDirectory } from '../../adapters/zab/support.ts';

/** Starts a standalone server on `location`, with a client. Both close at `stop` or when the test ends. */
export async function startStandaloneServer(location, options = {}, replicaOptions = {}) {
  const replica = await startReplica(zab({ ...location, ...options }), replicaOptions);
  const client = await connect(replica);
  const stop = () => client.close().then(() => replica.close());
  onTestFinished(stop);
  return { replica, client, stop };
}

/** Restores without waiting for the old ensemble's locks to expire. */
export const restoreWithoutWait = (file, target, options) => restoreBackup(file, target, { wait: false, ...options });

export const createTarget = (id = 1) => ({ id, dataDir: createTempDirectory() });
export const createBackupPath = () => join(createTempDirectory(), 'backup');

/** Reads every znode except `/zookeeper/config` through a client. */
export async function dumpZnodes(client) {
  const nodes = {};
  const readZnode = async (path) => {
    const [{ data, stat }, { acl }, names] = await Promise.all([
      client.get(path),
      client.getAcl(path),
      client.children(path),
    ]);
    const { ephemeralOwner, ...rest } = stat;
    nodes[path] = { data: data.toString('latin1'), acl, ...rest, isEphemeral: ephemeralOwner !== 0n };
    return names.map((name) => `${path === '/' ? '' : path}/${name}`);
  };
  for (const pendingPaths = ['/']; pendingPaths.length > 0;) {
    // In-process reads never yield to the event loop, which would starve session heartbeats.
    await setImmediate();
    for (const paths of await Promise.all(pendingPaths.splice(-1000).map(readZnode)))
      for (const path of paths) pendingPaths.push(path);
  }
  delete nodes['/zookeeper/config'];
  return nodes;
}

/** Returns the sorted paths of a server's files whose names start with `prefix`. */
export function listDataFiles(dataDir, prefix) {
  const names = readdirSync(join(dataDir, 'quorate')).filter((name) => name.startsWith(prefix));
  return names.sort().map((name) => join(dataDir, 'quorate', name));
}

/** Returns the base64 content of each file under `directory`, by relative path. */
export function readFiles(directory) {
  const files = readdirSync(directory, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map(({ parentPath, name }) => join(parentPath, name));
  return Object.fromEntries(paths.map((path) => [path.slice(directory.length + 1), readFileSync(path, 'base64')]));
}

/** Creates a backup of a new standalone server with znodes at `paths`. Returns the backup's path. */
export async function createBackupWithZnodes(...paths) {
  const [location, file] = [createTarget(), createBackupPath()];
  const { client, stop } = await startStandaloneServer(location);
  for (const path of paths) await client.create(path, path);
  await stop();
  await createBackup(location, file);
  return file;
}

/** Creates options that call `beforeAbort` and then abort the operation when it reaches `stage`. */
export function createAbortAtStageOptions(stage, beforeAbort = () => {}) {
  const controller = new AbortController();
  const beginStage = (name) => {
    if (name !== stage) return;
    beforeAbort();
    controller.abort();
  };
  return { signal: controller.signal, progress: { beginStage, update() {} } };
}
