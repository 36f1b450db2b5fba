import { seededRandom } from '../../src/testing/seeded-random.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { Check } from './check-names.ts';

const RESOLVED = Promise.resolve();
/** More timers than this at one instant of virtual time are reported as a livelock. */
const MAX_STEPS_PER_INSTANT = 100_000;
const REPORTED_TRACE_LINES = 60;

/** The clock, random source and result of one run. There is no other source of nondeterminism, so a seed replays exactly. */
export class Simulation {
  random;
  clock = new VirtualClock();
  /** Event and fault counters, by name. */
  counts = {};
  /** The first failed check, as an error with its name in `check`. */
  violation;
  /** Every event so far. A violation's message includes the most recent ones. */
  trace = [];

  constructor(seed) {
    this.random = seededRandom(seed);
  }

  get nowMs() {
    return this.clock.monotonicMs();
  }

  /** Returns true with the given probability. */
  randomBoolean = (probability) => this.random.fraction() < probability;
  /** Returns a number in [`min`, `max`). */
  randomFloat = (min, max) => min + this.random.fraction() * (max - min);
  /** Returns an integer in [0, `limit`). */
  randomInt = (limit) => Math.floor(this.random.fraction() * limit);
  pickItem = (items) => items[this.randomInt(items.length)];

  countEvent(name) {
    this.counts[name] = (this.counts[name] ?? 0) + 1;
  }

  countFault(faultType) {
    this.countEvent(`fault: ${faultType}`);
  }

  logEvent(text) {
    this.trace.push(`${Math.round(this.nowMs * 100) / 100} ${text}`);
  }

  /** Records a violation of `check`. It is not thrown here, because the code under test would catch it. */
  fail(check, detail) {
    if (this.violation) return;
    this.logEvent('(violation)');
    const message = `${check}: ${detail}\n${this.trace.slice(-REPORTED_TRACE_LINES).join('\n')}`;
    this.violation = Object.assign(new Error(message), { check, detail });
  }

  /** Advances time until `condition` is true or `timeoutMs` has passed, and resolves to the condition's final value. */
  run(timeoutMs, condition = () => false) {
    const { promise, resolve, reject } = Promise.withResolvers();
    let hasTimedOut = false;
    let stepsAtInstant = 0;
    const cancelTimeout = this.clock.after(timeoutMs, () => (hasTimedOut = true));
    // A tick that is queued from a microtask runs after the microtask queue has drained, and needs no system call.
    const queueStep = () => process.nextTick(runStep);
    const runStep = () => {
      try {
        if (this.violation) throw this.violation;
        if (hasTimedOut || condition()) {
          cancelTimeout();
          return resolve(condition());
        }
        const previousMs = this.nowMs;
        this.clock.step();
        stepsAtInstant = this.nowMs > previousMs ? 0 : stepsAtInstant + 1;
        if (stepsAtInstant > MAX_STEPS_PER_INSTANT) {
          this.fail(Check.liveness, `livelock: more than ${MAX_STEPS_PER_INSTANT} timers ran without time advancing`);
        }
        RESOLVED.then(queueStep);
      } catch (error) {
        reject(this.violation ?? error);
      }
    };
    RESOLVED.then(queueStep);
    return promise;
  }

  /** Like `run`, but a timeout is a liveness violation. */
  async waitUntil(description, condition, timeoutMs = 20_000) {
    if (!(await this.run(timeoutMs, condition))) this.fail(Check.liveness, `timed out waiting until ${description}`);
    if (this.violation) throw this.violation;
  }
}

/** One process of a server, from start to exit. None of its tasks run while it is paused or after it has exited. */
export class SimulatedProcess {
  simulation;
  isAlive = true;
  pausedUntilMs = 0;
  /** The number of pending timers that the code under test has set. */
  timerCount = 0;

  constructor(simulation) {
    this.simulation = simulation;
  }

  get isPaused() {
    return this.pausedUntilMs > this.simulation.nowMs;
  }

  /** `resumeDelayMs` orders the tasks after a pause: timers (0) run before input, as they do in Node. */
  schedule(delayMs, task, resumeDelayMs = 0.001) {
    const { simulation } = this;
    const runOrDefer = () => {
      if (!this.isAlive) return;
      if (simulation.nowMs >= this.pausedUntilMs) task();
      else cancel = simulation.clock.after(this.pausedUntilMs - simulation.nowMs + resumeDelayMs + 1e-6, runOrDefer);
    };
    let cancel = simulation.clock.after(delayMs, runOrDefer);
    return () => cancel();
  }

  /** Runs `task` after `delayMs`, and settles with its result. It never resolves once the process has exited. */
  runAfter(delayMs, task) {
    return new Promise((resolve, reject) => {
      this.schedule(delayMs, () => {
        try {
          const result = task();
          if (this.isAlive) resolve(result);
        } catch (error) {
          reject(error);
        }
      });
    });
  }

  /** Returns the `Clock` of this process. `getSkewMs` returns the current offset of its machine's wall clock. */
  createClock(getSkewMs) {
    const { monotonicMs, wallMs } = this.simulation.clock;
    return {
      monotonicMs,
      wallMs: () => wallMs() + getSkewMs(),
      after: (delayMs, task) => this.#setTimer(delayMs, task),
      soon: (task) => void this.schedule(0, task),
    };
  }

  #setTimer(delayMs, task) {
    let isPending = true;
    const untrack = () => {
      if (isPending) this.timerCount--;
      isPending = false;
    };
    this.timerCount++;
    const cancel = this.schedule(delayMs, () => (untrack(), task()), 0);
    return () => (untrack(), cancel());
  }
}
