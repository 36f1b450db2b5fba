import { HoldLostError, type Hold } from 'quorate';
import { LazyAbortSource } from '../../src/util/lazy-abort-source.ts';

/** A hold that is not exclusive, or that spans several znodes. It has no `token`, because one token could not fence it. */
export type SharedHold = Omit<Hold, 'token'>;

/** A hold that is valid while all of its underlying holds are. It can end before their znodes are deleted. */
export class DerivedHold extends LazyAbortSource implements SharedHold {
  readonly path: string;
  readonly #holds: readonly SharedHold[];
  readonly #onRelease: () => Promise<unknown>;
  #lostHold: SharedHold | undefined;
  #isReleased = false;
  #hasAbortListeners = false;

  /** `release` calls `onRelease` after this hold has ended. */
  constructor(holds: readonly SharedHold[], onRelease = (): Promise<unknown> => releaseHolds(holds)) {
    super();
    this.path = (holds[0] as SharedHold).path;
    this.#holds = holds;
    this.#onRelease = onRelease;
  }

  get isHeld(): boolean {
    this.#updateState();
    return !this.#isReleased && this.#lostHold === undefined;
  }

  get isReleased(): boolean {
    return this.#isReleased;
  }

  async release(): Promise<void> {
    if (this.isHeld) {
      this.#isReleased = true;
      this.#updateState();
    }
    await this.#onRelease();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  protected override onSignalCreated(): void {
    this.#hasAbortListeners = true;
    for (const { signal } of this.#holds) signal.addEventListener('abort', this.#updateState);
  }

  protected shouldAbort(): boolean {
    return !this.isHeld;
  }

  protected createAbortReason(): unknown {
    const { path } = this;
    return this.#lostHold?.signal.reason ?? new HoldLostError(`${path} is no longer held: it was released.`, { path });
  }

  /** Records the loss of an underlying hold, and aborts `signal` if this hold has ended. */
  readonly #updateState = (): void => {
    if (!this.#isReleased) this.#lostHold ??= this.#holds.find((hold) => !hold.isHeld);
    if (!this.#hasAbortListeners || !(this.#isReleased || this.#lostHold)) return;
    this.#hasAbortListeners = false;
    for (const { signal } of this.#holds) signal.removeEventListener('abort', this.#updateState);
    this.abortSignal();
  };
}

/** Releases `holds` concurrently, in one round trip. */
export function releaseHolds(holds: readonly SharedHold[]): Promise<unknown> {
  return Promise.all(holds.map((hold) => hold.release()));
}

/** A hold for one term or one job run, with its own fencing token. Releasing it does not release `parentHold`. */
export class ScopedHold extends DerivedHold implements Hold {
  readonly token: bigint;

  constructor(parentHold: SharedHold, token: bigint) {
    super([parentHold], () => Promise.resolve());
    this.token = token;
  }
}
