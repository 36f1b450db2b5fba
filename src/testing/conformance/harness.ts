import { hash } from 'node:crypto';
import { toError } from '../../model/error-base.ts';
import { resolveRuntime, type Runtime, type RuntimeOptions } from '../../runtime/runtime.ts';
import { createIntegerRule, RUNTIME_OPTION_RULES } from '../../util/option-rules.ts';
import { makeNullable, type OptionRules } from '../../util/validate-options.ts';

const DEFAULT_TIMEOUT_MS = 10_000;
const POLL_INTERVAL_MS = 2;
const QUIET_PERIOD_MS = 50;

/** Options that the conformance suites share. */
export interface ConformanceOptions extends RuntimeOptions {
  /** The timeout of each individual wait in a check. The default is 10,000. */
  readonly timeoutMs?: number | undefined;
}

/** A test of one requirement of a contract. */
export interface ConformanceCheck {
  /** The requirement, as a sentence. */
  readonly name: string;
  /** Rejects with a description of the violation if the requirement is not met. It closes everything that it opened. */
  readonly run: () => Promise<void>;
}

/** {@link ConformanceOptions} with the defaults applied. */
export interface HarnessSettings {
  readonly runtime: Runtime;
  readonly timeoutMs: number;
}

export const CONFORMANCE_OPTION_RULES: OptionRules<ConformanceOptions> = {
  timeoutMs: makeNullable(createIntegerRule(1)),
  ...RUNTIME_OPTION_RULES,
};

/** Wraps each of `checks` to run in a new harness, and to fail with a message that names `subject` and the check. */
export function createConformanceChecks<H extends Harness>(
  subject: string,
  options: ConformanceOptions,
  checks: readonly (readonly [name: string, check: (harness: H) => Promise<void>])[],
  createHarness: (settings: HarnessSettings) => Promise<H>,
): ConformanceCheck[] {
  const timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  return checks.map(([name, check]) => ({
    name,
    async run() {
      const harness = await createHarness({ runtime: resolveRuntime(options), timeoutMs });
      await harness.runCheck(check).catch((cause: unknown) => {
        throw new Error(`The ${subject} fails "${name}": ${toError(cause).message}`, { cause });
      });
    },
  }));
}

/** Returns binary data derived from `label`. It is a view with a non-zero `byteOffset`, to detect code that ignores that. */
export function createTestBytes(label: string, length: number): Uint8Array {
  const pattern = hash('sha256', label, 'buffer').subarray(0, 31);
  return new Uint8Array(Buffer.alloc(length + 2, pattern)).subarray(1, -1);
}

/** The state of one check. It records contract violations, provides waits with a timeout, and cleans up afterwards. */
export abstract class Harness {
  readonly runtime: Runtime;
  readonly #timeoutMs: number;
  #violation: Error | undefined;
  #isCleaningUp = false;

  constructor({ runtime, timeoutMs }: HarnessSettings) {
    this.runtime = runtime;
    this.#timeoutMs = timeoutMs;
  }

  /** Closes everything that the check opened, whether or not it passed. */
  protected abstract cleanUp(): Promise<void>;

  /** Runs `check` and cleans up. Rejects with the first violation. */
  async runCheck(check: (harness: this) => Promise<void>): Promise<void> {
    try {
      await check(this);
      await this.sleep();
    } catch (error) {
      this.#violation ??= toError(error);
    }
    this.#isCleaningUp = true;
    await this.cleanUp().catch((error: unknown) => (this.#violation ??= toError(error)));
    if (this.#violation) throw this.#violation;
  }

  /** Records a violation from inside a callback, where an exception would propagate into the code under test. */
  reportViolation(message: string): void {
    this.#violation ??= new Error(message);
  }

  /** The default duration gives a forbidden event time to occur. */
  sleep(durationMs = QUIET_PERIOD_MS): Promise<void> {
    return new Promise((resolve) => this.runtime.clock.after(durationMs, resolve));
  }

  async waitUntil(description: string, condition: () => boolean): Promise<void> {
    // The timeout counts polls instead of reading the clock, so that a pause of the process does not fail the check.
    for (let waitedMs = 0; !condition(); waitedMs += POLL_INTERVAL_MS) {
      if (this.#violation && !this.#isCleaningUp) throw this.#violation;
      if (waitedMs >= this.#timeoutMs)
        throw new Error(`timed out after ${this.#timeoutMs} ms waiting for ${description}`);
      await this.sleep(POLL_INTERVAL_MS);
    }
  }

  /** Returns how `promise` settled. Throws only on timeout. */
  async waitUntilSettled(description: string, promise: Promise<unknown>): Promise<'fulfilled' | 'rejected'> {
    let status: 'fulfilled' | 'rejected' | undefined;
    promise.then(
      () => (status = 'fulfilled'),
      () => (status = 'rejected'),
    );
    await this.waitUntil(description, () => status !== undefined);
    return status === 'rejected' ? 'rejected' : 'fulfilled';
  }

  async withTimeout<T>(description: string, promise: Promise<T>): Promise<T> {
    await this.waitUntilSettled(description, promise);
    return promise;
  }
}
