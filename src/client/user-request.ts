import { HoldLostError, OutcomeUnknownError } from '../model/errors.ts';
import type { MultiOperation, Request } from '../model/request.ts';
import type { ErrorCode, Result } from '../model/result.ts';
import type { Stat } from '../model/stat.ts';
import type { Cancel } from '../runtime/clock.ts';
import type { Chroot } from './chroot.ts';
import { estimateRequestBytes } from './request-size.ts';
import { expectResult } from './results.ts';
import { createServerError } from './server-errors.ts';
import { PendingRequest } from './session/pending-request.ts';

/**
 * Converts a result to the value that the caller receives. The only error results that reach it are `NO_NODE` for
 * `exists` and `NO_WATCHER` for `checkWatches`.
 */
export type ResultDecoder<T> = (result: Result<Stat>) => T;

/** What the requests of one client share. */
export interface UserRequestContext {
  readonly chroot: Chroot;
  /** Called when the server reports that the znode of a guard's `check` does not exist. */
  onGuardMissing(check: MultiOperation): void;
}

export function createGuardLostError(path: string): HoldLostError {
  return new HoldLostError(`The write was rejected because its guard ${path} is no longer held.`, { path });
}

/** Whether `code` is a normal negative result of the request, as opposed to a failure. */
function isNegativeResult(code: ErrorCode, { op }: Request): boolean {
  return op === 'exists' ? code === 'NO_NODE' : op === 'checkWatches' && code === 'NO_WATCHER';
}

function countOperations(request: Request): number {
  return request.op === 'multi' ? request.operations.length : 1;
}

/** A request made through the public API. Its reply settles a promise. */
export class UserRequest<T> extends PendingRequest {
  readonly survivesReconnect = true;
  /** Cancels the request's timer and abort callback. */
  cancelInterrupt: Cancel | undefined;
  readonly #unguardedRequest: Request;
  /** The operation that errors name. */
  readonly #reportedOp: Request['op'];
  readonly #path: string | undefined;
  readonly #context: UserRequestContext;
  readonly #decode: ResultDecoder<T>;
  readonly #resolve: (value: T) => void;
  readonly #reject: (reason: unknown) => void;

  /** `request` is either `unguardedRequest`, or a multi of the guard's checks followed by its operations. */
  constructor(
    request: Request,
    unguardedRequest: Request,
    reportedOp: Request['op'],
    path: string | undefined,
    context: UserRequestContext,
    decode: ResultDecoder<T>,
    resolve: (value: T) => void,
    reject: (reason: unknown) => void,
  ) {
    super(request, estimateRequestBytes(request, path));
    this.#unguardedRequest = unguardedRequest;
    this.#reportedOp = reportedOp;
    this.#path = path;
    this.#context = context;
    this.#decode = decode;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  onResult(result: Result<Stat>): void {
    this.cancelInterrupt?.();
    try {
      this.#resolve(this.#decode(this.#unwrapResult(result)));
    } catch (error) {
      this.#reject(error);
    }
  }

  fail(reason: unknown): void {
    this.cancelInterrupt?.();
    if (this.phase === 'queued') this.phase = 'cancelled';
    if (this.phase === 'cancelled' || !this.isWrite) return this.#reject(reason);
    const op = this.#reportedOp;
    const path = this.#path;
    const message = `${path === undefined ? op : `${op} ${path}`} was sent but no reply was received, so it may or may not take effect. Call sync and read before retrying.`;
    this.#reject(new OutcomeUnknownError(message, { path, cause: reason }));
  }

  get #guardCheckCount(): number {
    return countOperations(this.request) - countOperations(this.#unguardedRequest);
  }

  /** Throws for an error result, and removes the results of the guard's checks from a successful one. */
  #unwrapResult(result: Result<Stat>): Result<Stat> {
    const unguardedRequest = this.#unguardedRequest;
    if (result.kind === 'multiError') throw this.#handleMultiError(result.index, result.code);
    if (result.kind === 'error' && !isNegativeResult(result.code, unguardedRequest)) {
      throw createServerError(this.#context.chroot, result.code, this.#reportedOp, this.#path);
    }
    if (this.request === unguardedRequest) return result;
    const results = expectResult(result, 'multi').results.slice(this.#guardCheckCount);
    return unguardedRequest.op === 'multi' ? { kind: 'multi', results } : (results[0] ?? result);
  }

  /** Returns the error for the failed operation at `index`. If that is a guard's check, it also ends the hold. */
  #handleMultiError(index: number, code: ErrorCode): Error {
    const { chroot } = this.#context;
    const op = this.#reportedOp;
    const failedOperation = this.request.op === 'multi' ? this.request.operations[index] : undefined;
    if (failedOperation === undefined) return createServerError(chroot, code, op, this.#path);
    const path = chroot.toClientPath(failedOperation.path);
    const unguardedIndex = index - this.#guardCheckCount;
    if (unguardedIndex < 0 && code === 'NO_NODE') {
      this.#context.onGuardMissing(failedOperation);
      return createGuardLostError(path);
    }
    const operationIndex = op === 'multi' && unguardedIndex >= 0 ? unguardedIndex : undefined;
    return createServerError(chroot, code, failedOperation.op, path, operationIndex);
  }
}
