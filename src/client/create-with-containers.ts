import type { Acl } from '../model/acl.ts';
import { NodeExistsError, NoNodeError, RequestTooLargeError } from '../model/errors.ts';
import { getParentPath, joinPath, ROOT_PATH } from '../model/path.ts';
import { ANY_VERSION, type CreateRequest, type MultiOperation } from '../model/request.ts';
import type { Result } from '../model/result.ts';
import type { Stat } from '../model/stat.ts';
import type { WriteOptions } from './options.ts';
import type { RequestExecutor } from './request-executor.ts';
import { expectResult } from './results.ts';

const PLACEHOLDER_NAME = 'placeholder';

/** One call of `create` with `parents: 'container'`. */
export interface ContainerCreateContext {
  readonly executor: RequestExecutor;
  readonly sessionId: bigint;
  readonly parentAcl: Acl;
  readonly options: WriteOptions;
  /** Creates the chroot, which must not be a container. */
  createChroot(serverPath: string): Promise<void>;
}

export function buildParentRequest(path: string, lifetime: 'container' | 'persistent', acl: Acl): CreateRequest {
  return { op: 'create', path, data: '', acl, lifetime, sequential: false, withStat: false };
}

/** Apache ZooKeeper before 3.8.2 returns only containers' Stats from a multi. All its znodes share a zxid and a time. */
function deriveStat(containerStat: Stat, { data, lifetime }: CreateRequest, sessionId: bigint): Stat {
  const ephemeralOwner = lifetime === 'ephemeral' ? sessionId : 0n;
  return { ...containerStat, cversion: 0, numChildren: 0, dataLength: data?.length ?? 0, ephemeralOwner };
}

/**
 * Sends one multi that creates the missing ancestors of `request.path`, followed by `operations`. Returns undefined,
 * without applying `operations`, if another client created an ancestor first, or if the chroot had to be created.
 */
async function commitWithContainers(
  context: ContainerCreateContext,
  request: CreateRequest,
  operations: readonly MultiOperation[],
): Promise<readonly Result<Stat>[] | undefined> {
  const { executor, parentAcl, options } = context;
  const containers: CreateRequest[] = [];
  let path = getParentPath(request.path);
  for (; path !== ROOT_PATH && executor.chroot.isBelowChroot(path); path = getParentPath(path)) {
    containers.unshift(buildParentRequest(path, 'container', parentAcl));
    try {
      return await executor.execute(
        () => ({ op: 'multi', operations: [...containers, ...operations] }),
        options,
        (result) => expectResult(result, 'multi').results,
        request,
      );
    } catch (error) {
      if (error instanceof NodeExistsError) return undefined;
      if (!(error instanceof NoNodeError)) throw error;
    }
  }
  await context.createChroot(path);
  return undefined;
}

/**
 * Creates a znode whose parent was missing, together with its container ancestors. A server deletes only a container
 * that has had a child, so they are created atomically: a timeout or a crash between two requests would leak one.
 *
 * Returns undefined if the znode was not created, and the caller must send `request` again.
 */
export async function createWithContainers(
  context: ContainerCreateContext,
  request: CreateRequest,
): Promise<Result<Stat> | undefined> {
  try {
    const results = await commitWithContainers(context, request, [request]);
    if (results === undefined) return undefined;
    const created = expectResult(results.at(-1), 'created');
    if (!request.withStat || created.stat !== undefined) return created;
    const containerStat = expectResult(results[0], 'created').stat;
    return { ...created, stat: containerStat && deriveStat(containerStat, request, context.sessionId) };
  } catch (error) {
    if (!(error instanceof RequestTooLargeError)) throw error;
  }
  // The data leaves no room for the containers, so a child that is deleted at once marks them as used.
  const parentPath = getParentPath(request.path);
  const placeholder = buildParentRequest(joinPath(parentPath, PLACEHOLDER_NAME), 'persistent', context.parentAcl);
  await commitWithContainers(context, request, [
    placeholder,
    { op: 'delete', path: placeholder.path, version: ANY_VERSION },
  ]);
  return undefined;
}
