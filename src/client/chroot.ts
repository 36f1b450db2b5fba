import { BadArgumentsError } from '../model/error-base.ts';
import { createSequentialPath, findPathError, ROOT_PATH } from '../model/path.ts';

/** Throws if `path` is invalid. The error reports `clientPath`, which is what the caller passed. */
function validatePath(path: string, clientPath: string): void {
  const pathError = findPathError(path);
  if (pathError === undefined) return;
  throw new BadArgumentsError(`${JSON.stringify(clientPath.slice(0, 200))} is not a valid path: ${pathError}.`, {
    path: clientPath,
  });
}

/** Translates between client paths, which are relative to the chroot, and server paths. Rejects invalid paths. */
export class Chroot {
  readonly #prefix: string;

  constructor(chrootPath: string) {
    validatePath(chrootPath, chrootPath);
    this.#prefix = chrootPath === ROOT_PATH ? '' : chrootPath;
  }

  /** A sequential path is validated with its sequence number appended, so it may end in a slash. */
  toServerPath(path: string, isSequential = false): string {
    if (typeof path !== 'string') throw new BadArgumentsError(`A path must be a string, got ${typeof path}.`);
    if (!path.startsWith('/')) validatePath(path, path);
    const serverPath = isSequential ? this.#prefix + path : this.toUncheckedServerPath(path);
    validatePath(isSequential ? createSequentialPath(serverPath, 0) : serverPath, path);
    return serverPath;
  }

  /** For a path that came from a server, whose limits may be higher than the client's. */
  toUncheckedServerPath(path: string): string {
    return path === ROOT_PATH ? this.#prefix || ROOT_PATH : this.#prefix + path;
  }

  /** The server path of the chroot, or undefined if there is none. */
  get path(): string | undefined {
    return this.#prefix || undefined;
  }

  /** Whether `serverPath`, which is on the same branch as the chroot, is strictly below it. */
  isBelowChroot(serverPath: string): boolean {
    return serverPath.length > this.#prefix.length;
  }

  toClientPath(serverPath: string): string {
    return serverPath.slice(this.#prefix.length) || ROOT_PATH;
  }
}
