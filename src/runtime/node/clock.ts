import { runInRootContext } from '../../util/async-context.ts';
import type { Cancel, Clock } from '../clock.ts';

// setTimeout treats a longer delay as 1 ms.
const MAX_DELAY_MS = 2 ** 31 - 1;

function setTimer(delayMs: number, task: () => void): Cancel {
  let timer: NodeJS.Timeout;
  const schedule = (remainingMs: number): void => {
    timer =
      remainingMs > MAX_DELAY_MS
        ? setTimeout(schedule, MAX_DELAY_MS, remainingMs - MAX_DELAY_MS)
        : setTimeout(task, Math.max(0, Math.ceil(remainingMs)));
  };
  runInRootContext(() => schedule(delayMs));
  return () => clearTimeout(timer);
}

/** Its tasks run in the root async context, because they serve every request, not the one that scheduled them. */
export const nodeClock: Clock = {
  monotonicMs: () => performance.now(),
  wallMs: () => Date.now(),
  after: setTimer,
  soon: (task) => void runInRootContext(() => setImmediate(task)),
};
