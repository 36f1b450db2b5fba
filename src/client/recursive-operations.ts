import type { Acl } from '../model/acl.ts';
import { NodeExistsError, NoNodeError, NotEmptyError } from '../model/errors.ts';
import { getParentPath, joinPath } from '../model/path.ts';
import { ANY_VERSION, type CreateRequest, type Request, type VersionRequest } from '../model/request.ts';
import type { Result } from '../model/result.ts';
import type { Stat } from '../model/stat.ts';
import { forEachConcurrently } from '../util/concurrency.ts';
import { isConnectionError } from '../util/retry.ts';
import { buildParentRequest, createWithContainers } from './create-with-containers.ts';
import type { CreateOptions, WriteOptions } from './options.ts';
import type { RequestExecutor } from './request-executor.ts';
import { decodeNames, ignoreResult } from './results.ts';
import type { ResultDecoder } from './user-request.ts';

const MAX_CONCURRENT_DELETES = 256;
// Reached only if another client keeps deleting the created parents, or creating children under the deleted znode.
const MAX_ATTEMPTS = 100;

/** Creates a persistent znode and its missing ancestors, unless it exists. */
async function createAncestor(executor: RequestExecutor, path: string, acl: Acl, options: WriteOptions): Promise<void> {
  try {
    await createBottomUp(executor, buildParentRequest(path, 'persistent', acl), options, ignoreResult, () =>
      createAncestor(executor, getParentPath(path), acl, options).then(ignoreResult),
    );
  } catch (error) {
    // After a connection error, the next attempt to create the child shows whether this create took effect.
    if (!(error instanceof NodeExistsError || isConnectionError(error))) throw error;
  }
}

/**
 * Tries to create the znode first, since its parent usually exists. On `NO_NODE` it calls `createParent`, which returns
 * a result if it has created the znode too. Otherwise it retries, repeatedly, because the parent may be deleted again.
 */
async function createBottomUp<T>(
  executor: RequestExecutor,
  request: CreateRequest,
  options: WriteOptions,
  decode: ResultDecoder<T>,
  createParent: () => Promise<Result<Stat> | undefined>,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await executor.execute(() => request, options, decode);
    } catch (error) {
      if (!(error instanceof NoNodeError) || attempt === MAX_ATTEMPTS) throw error;
    }
    const result = await createParent();
    if (result !== undefined) return decode(result);
  }
}

/** Creates a znode and its missing ancestors, under one timeout and in one session. */
export async function createWithParents<T>(
  executor: RequestExecutor,
  buildRequest: () => CreateRequest,
  parentAcl: Acl,
  createOptions: CreateOptions,
  decode: ResultDecoder<T>,
): Promise<T> {
  const request = buildRequest();
  const { parents, guard } = createOptions;
  return await executor.runInSession(request.path, createOptions, (signal, { id: sessionId }) => {
    const options = { signal, guard };
    const createPersistent = (path: string): Promise<void> => createAncestor(executor, path, parentAcl, options);
    return createBottomUp(executor, request, options, decode, () =>
      parents === 'container'
        ? createWithContainers({ executor, sessionId, parentAcl, options, createChroot: createPersistent }, request)
        : createPersistent(getParentPath(request.path)).then(ignoreResult),
    );
  });
}

/**
 * Runs `task` for each path with bounded concurrency, ignoring znodes that another client has deleted. After any other
 * error it waits for the running tasks, so that no delete is still in flight when it rejects.
 */
async function forEachPath(paths: readonly string[], task: (path: string) => Promise<void>): Promise<void> {
  const errors: unknown[] = [];
  await forEachConcurrently(paths, MAX_CONCURRENT_DELETES, async (path) => {
    try {
      if (errors.length === 0) await task(path);
    } catch (error) {
      if (!(error instanceof NoNodeError)) errors.push(error);
    }
  });
  if (errors.length > 0) throw errors[0];
}

/** Deletes a znode and its descendants, level by level. The first attempt checks `version` before any is deleted. */
async function deleteSubtree(
  executor: RequestExecutor,
  rootPath: string,
  version: number,
  options: WriteOptions,
): Promise<void> {
  const deleteZnode = (path: string): Promise<void> =>
    executor.execute(
      () => ({ op: 'delete', path, version: path === rootPath ? version : ANY_VERSION }),
      options,
      ignoreResult,
    );
  const listChildren = (path: string): Promise<string[]> =>
    executor.execute(
      (): Request => ({ op: 'children', path, watch: false, withStat: false }),
      { signal: options.signal },
      decodeNames,
    );

  /** Deletes the leaves among `paths`. Appends the others to `parentPaths`, and returns the paths of their children. */
  const deleteLeaves = async (paths: readonly string[], parentPaths: string[]): Promise<string[]> => {
    const childPaths: string[] = [];
    await forEachPath(paths, async (path) => {
      try {
        await deleteZnode(path);
      } catch (error) {
        if (!(error instanceof NotEmptyError)) throw error;
        parentPaths.push(path);
        for (const name of await listChildren(path)) childPaths.push(joinPath(path, name));
      }
    });
    return childPaths;
  };
  const deleteLevel = async (paths: readonly string[]): Promise<void> => {
    const parentPaths: string[] = [];
    const childPaths = await deleteLeaves(paths, parentPaths);
    if (childPaths.length > 0) await deleteLevel(childPaths);
    await deleteLeaves(parentPaths, []);
  };

  for (let attempt = 1; ; attempt++) {
    try {
      await deleteZnode(rootPath);
      return;
    } catch (error) {
      // The server may delete a container as soon as it is empty.
      if (error instanceof NoNodeError && attempt > 1) return;
      if (!(error instanceof NotEmptyError) || attempt === MAX_ATTEMPTS) throw error;
    }
    await forEachPath([rootPath], async () =>
      deleteLevel((await listChildren(rootPath)).map((name) => joinPath(rootPath, name))),
    );
  }
}

/** Deletes a znode and its descendants, under one timeout and in one session. */
export async function deleteWithDescendants(
  executor: RequestExecutor,
  buildRequest: () => VersionRequest<'delete'>,
  options: WriteOptions,
): Promise<void> {
  const { path, version } = buildRequest();
  await executor.runInSession(path, options, (signal) =>
    deleteSubtree(executor, path, version, { signal, guard: options.guard }),
  );
}
