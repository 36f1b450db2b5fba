import { BadArgumentsError } from '../model/error-base.ts';
import { HoldLostError } from '../model/errors.ts';
import { ANY_VERSION, type MultiOperation } from '../model/request.ts';
import { splitZxid } from '../model/zxid.ts';
import type { Chroot } from './chroot.ts';
import type { Guard } from './options.ts';

// Curator's "protected" name, which the recipes use. It contains a random id, so it is never reused.
const PROTECTED_NODE_NAME = /\/_c_[\da-f-]{36}-[^/]*$/;

/** Whether another znode may later be created at `path`, so that the path alone does not identify a znode. */
export function isReusablePath(path: string): boolean {
  return !PROTECTED_NODE_NAME.test(path);
}

/** A request with a `checkCzxid` was not sent, because the server does not support that operation. */
export class CzxidCheckUnsupportedError extends BadArgumentsError {
  override readonly name = BadArgumentsError.name;

  constructor(path: string) {
    super(
      `The write was not sent, because this server can't distinguish its guard ${path} from a later znode at that path. ` +
        'Guard it with a lock, or name the held znode _c_<random UUID>-<name>.',
      { path },
    );
  }
}

/** Returns the znode whose loss ended `guard`. For a multi-lock, that need not be `guard.path`. */
export function findLostPath(guard: Guard & { readonly signal?: AbortSignal }): string {
  const reason: unknown = guard.signal?.reason;
  return (reason instanceof HoldLostError ? reason.path : undefined) ?? guard.path;
}

/** Returns the operations that fail with `NO_NODE` once a znode of `guard` has been deleted, even if it was replaced. */
export function createGuardChecks({ path, paths, token }: Guard, chroot: Chroot): MultiOperation[] {
  return (paths?.length ? paths : [path]).map((checkedPath) => {
    const serverPath = chroot.toServerPath(checkedPath);
    return typeof token === 'bigint' && checkedPath === path && isReusablePath(path)
      ? { op: 'checkCzxid', path: serverPath, czxid: splitZxid(token) }
      : { op: 'check', path: serverPath, version: ANY_VERSION };
  });
}
