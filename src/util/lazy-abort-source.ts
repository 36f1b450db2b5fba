import { bindToCurrentContext } from './async-context.ts';

/**
 * Base class of handles whose `signal` is created on first access. An `AbortController` is expensive, and most holds
 * and job deliveries end without their signal being read.
 */
export abstract class LazyAbortSource {
  #controller: AbortController | undefined;
  /** Runs the listeners in the context that first read `signal`, not in that of the request that caused the abort. */
  #abort: (() => void) | undefined;

  get signal(): AbortSignal {
    if (this.#controller === undefined) {
      const controller = (this.#controller = new AbortController());
      this.#abort = bindToCurrentContext(() => controller.abort(this.createAbortReason()));
      this.onSignalCreated?.();
    }
    if (this.shouldAbort()) this.abortSignal();
    return this.#controller.signal;
  }

  /** Evaluated at each read of `signal`, so that a signal that is created late is already aborted. */
  protected abstract shouldAbort(): boolean;

  /** Returns the signal's `reason`. Called only if the signal exists. */
  protected abstract createAbortReason(): unknown;

  /** Called once, at the first read of `signal`. */
  protected onSignalCreated?(): void;

  /** Aborts the signal. Does nothing if it has not been created or has already aborted. */
  protected abortSignal(): void {
    if (this.#controller?.signal.aborted === false) this.#abort?.();
  }
}
