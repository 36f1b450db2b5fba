import { RefusalError } from '../model/errors.ts';
import { ROOT_PATH } from '../model/path.ts';
import type { MultiOperation, Request } from '../model/request.ts';
import { joinZxid } from '../model/zxid.ts';
import type { Cancel } from '../runtime/clock.ts';
import { addAbortCallback } from '../util/abort.ts';
import {
  interruptOnTimeoutOrAbort,
  isInterruptible,
  validateWaitOptions,
  type WaitOptions,
} from '../util/wait-options.ts';
import type { Chroot } from './chroot.ts';
import { findLostPath, createGuardChecks } from './guard.ts';
import type { Guard, WriteOptions } from './options.ts';
import { ignoreResult } from './results.ts';
import type { Session, SessionManager } from './session/session-manager.ts';
import { createGuardLostError, UserRequest, type ResultDecoder, type UserRequestContext } from './user-request.ts';

/** Whether the request's options are validated when it is built. All other requests take only `WaitOptions`. */
function hasOwnValidator({ op }: Request): boolean {
  return op === 'create' || op === 'set' || op === 'delete' || op === 'multi' || op === 'setAcl';
}

function ignoreServerError(error: unknown): void {
  if (!(error instanceof RefusalError)) throw error;
}

/** Submits requests and returns promises of their results, applying guards, timeouts and abort signals. */
export class RequestExecutor implements UserRequestContext {
  readonly chroot: Chroot;
  readonly #sessionManager: SessionManager;

  constructor(sessionManager: SessionManager, chroot: Chroot) {
    this.#sessionManager = sessionManager;
    this.chroot = chroot;
  }

  /**
   * `buildRequest` returns a request with server paths. It runs inside the promise, so that an invalid argument
   * rejects instead of throwing. If the request implements another one, errors describe that `reportedRequest`.
   */
  execute<T>(
    buildRequest: () => Request,
    options: WriteOptions,
    decode: ResultDecoder<T>,
    reportedRequest?: Request,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const { requestQueue, runtime } = this.#sessionManager;
      this.#sessionManager.throwIfClosed();
      const unguardedRequest = buildRequest();
      if (!hasOwnValidator(unguardedRequest)) validateWaitOptions(options);
      const reported = reportedRequest ?? unguardedRequest;
      const path = 'path' in reported ? this.chroot.toClientPath(reported.path) : undefined;
      const request = options.guard === undefined ? unguardedRequest : this.#addGuard(unguardedRequest, options.guard);
      const pending = new UserRequest(request, unguardedRequest, reported.op, path, this, decode, resolve, reject);
      requestQueue.throwIfFull(pending.sizeBytes);
      if (isInterruptible(options)) {
        pending.cancelInterrupt = interruptOnTimeoutOrAbort(runtime.clock, options, path, (reason) =>
          pending.fail(reason),
        );
      }
      requestQueue.submit(pending);
    });
  }

  /** Runs `task` in one session. Its signal aborts when that session ends, `timeoutMs` elapses or `options.signal` aborts. */
  async runInSession<T>(
    serverPath: string,
    options: WaitOptions,
    task: (signal: AbortSignal, session: Session) => Promise<T>,
  ): Promise<T> {
    const sessionManager = this.#sessionManager;
    sessionManager.throwIfClosed();
    const initialSession = sessionManager.session;
    const needsOwnSignal =
      options.timeoutMs !== undefined || (options.signal !== undefined && options.signal !== initialSession.signal);
    // Fast path: an AbortController is expensive, and its signal would only mirror the session's.
    if (!needsOwnSignal && !initialSession.signal.aborted) return task(initialSession.signal, initialSession);
    const path = this.chroot.toClientPath(serverPath);
    const controller = new AbortController();
    const cancelInterrupt = interruptOnTimeoutOrAbort(sessionManager.runtime.clock, options, path, (reason) =>
      controller.abort(reason),
    );
    let removeAbortCallback: Cancel | undefined;
    try {
      // Waits for the next session by sending a read, so that the wait has the same bound as any request.
      while (sessionManager.session.signal.aborted) {
        const buildRequest = (): Request => ({ op: 'exists', path: ROOT_PATH, watch: false });
        await this.execute(buildRequest, { signal: controller.signal }, ignoreResult).catch(ignoreServerError);
      }
      const { session } = sessionManager;
      removeAbortCallback = addAbortCallback(session.signal, () => controller.abort(session.signal.reason));
      return await task(controller.signal, session);
    } finally {
      cancelInterrupt();
      removeAbortCallback?.();
    }
  }

  onGuardMissing(check: MultiOperation): void {
    const token = check.op === 'checkCzxid' ? joinZxid(check.czxid.epoch, check.czxid.counter) : undefined;
    this.#sessionManager.heartbeat.onZnodeMissing(check.path, token);
  }

  /** Wraps `request` in a multi that first checks that each of the guard's znodes exists. */
  #addGuard(request: Request, guard: Guard): Request {
    if (!guard.isHeld) throw createGuardLostError(findLostPath(guard));
    const checks = createGuardChecks(guard, this.chroot);
    return {
      op: 'multi',
      operations: [...checks, ...(request.op === 'multi' ? request.operations : [request as MultiOperation])],
    };
  }
}
