import { OPEN_ACL } from '../model/acl.ts';
import { NodeExistsError, NoNodeError } from '../model/errors.ts';
import { createSequentialPath, getParentPath, joinPath } from '../model/path.ts';
import { ANY_VERSION, type CreateRequest, type MultiOperation, type Request } from '../model/request.ts';
import type { Stat } from '../model/stat.ts';
import { splitZxid } from '../model/zxid.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { applyFullJitter, doubleBackoff } from '../util/backoff.ts';
import { deleteWithRetry } from '../util/retry.ts';
import { sleep } from '../util/timers.ts';
import { CzxidCheckUnsupportedError, isReusablePath } from './guard.ts';
import type { RequestExecutor } from './request-executor.ts';
import { decodeOptionalStat, ignoreResult } from './results.ts';

const MAX_BACKOFF_MS = 250;

type AttemptOutcome = 'deleted' | 'missing' | 'conflict';

function buildDelete(path: string): MultiOperation & Request {
  return { op: 'delete', path, version: ANY_VERSION };
}

function buildCreate(path: string, sequential: boolean): CreateRequest {
  return { op: 'create', path, data: '', acl: OPEN_ACL, lifetime: 'ephemeral', sequential, withStat: false };
}

/** `cversion` counts creations and deletions of children, and the sequence number only creations. */
function getNextSequenceNumber({ cversion, numChildren }: Stat): number {
  return (cversion + numChildren) >>> 1;
}

/** Deletes the znode of a hold, and never a later znode at the same path. All paths are server paths. */
export class HeldZnodeDeleter {
  readonly #executor: RequestExecutor;
  readonly #runtime: Runtime;
  /** Attempts run one at a time, because they would fail each other's checks. */
  #lastAttempt: Promise<unknown> = Promise.resolve();

  constructor(executor: RequestExecutor, runtime: Runtime) {
    this.#executor = executor;
    this.#runtime = runtime;
  }

  /** Idempotent. If the znode created at `czxid` no longer exists, it resolves or rejects with a `NoNodeError`. */
  deleteZnode(path: string, czxid: bigint, sessionSignal: AbortSignal): Promise<void> {
    if (!isReusablePath(path)) return this.#write(buildDelete(path));
    const check = { op: 'checkCzxid', path, czxid: splitZxid(czxid) } as const;
    return this.#write({ op: 'multi', operations: [check, buildDelete(path)] }).catch((error: unknown) => {
      if (!(error instanceof CzxidCheckUnsupportedError)) throw error;
      return this.#deleteBySequenceCheck(path, czxid, sessionSignal);
    });
  }

  /** Retries after each conflict until `signal` aborts. One of the clients that release siblings always succeeds. */
  async #deleteBySequenceCheck(path: string, czxid: bigint, signal: AbortSignal): Promise<void> {
    const { clock, random } = this.#runtime;
    const companionPath = joinPath(getParentPath(path), `_release_${random.bytes(16).toString('hex')}-`);
    let outcome: AttemptOutcome | undefined;
    try {
      for (let backoffMs = 1; ; backoffMs = doubleBackoff(backoffMs, 1, MAX_BACKOFF_MS)) {
        const attempt = this.#lastAttempt.then(() => this.#tryDelete(path, czxid, companionPath, signal));
        this.#lastAttempt = attempt.catch(ignoreResult);
        outcome = await attempt;
        if (outcome !== 'conflict') return;
        await sleep(clock, applyFullJitter(backoffMs, random), signal);
      }
    } finally {
      if (outcome !== 'deleted') await deleteWithRetry(clock, signal, () => this.#write(buildDelete(companionPath)));
    }
  }

  /**
   * On Apache ZooKeeper a multi can't check a czxid. It can check that no sibling has been created since the czxid was
   * read: it creates a sequential znode, and deletes it under the name that the parent's counter predicts. The companion
   * znode prevents the parent from being replaced meanwhile, which would restart that counter.
   */
  async #tryDelete(path: string, czxid: bigint, companionPath: string, signal: AbortSignal): Promise<AttemptOutcome> {
    // The order matters: the parent is read after the companion exists, and before the znode.
    const [, parentStat, stat] = await Promise.all([
      this.#write(buildCreate(companionPath, false), signal).catch((error: unknown) => {
        if (!(error instanceof NodeExistsError)) throw error;
      }),
      this.#getStat(getParentPath(path), signal),
      this.#getStat(path, signal),
    ]);
    if (parentStat === undefined || stat?.czxid !== czxid) return 'missing';
    const operations = [
      buildDelete(companionPath),
      buildCreate(companionPath, true),
      buildDelete(createSequentialPath(companionPath, getNextSequenceNumber(parentStat))),
      buildDelete(path),
    ];
    try {
      await this.#write({ op: 'multi', operations }, signal);
      return 'deleted';
    } catch (error) {
      if (error instanceof NoNodeError) return 'conflict';
      throw error;
    }
  }

  #write(request: Request, signal?: AbortSignal): Promise<void> {
    return this.#executor.execute(() => request, { signal }, ignoreResult);
  }

  #getStat(path: string, signal: AbortSignal): Promise<Stat | undefined> {
    return this.#executor.execute(() => ({ op: 'exists', path, watch: false }), { signal }, decodeOptionalStat);
  }
}
