import { StorageError } from './storage-error.ts';

const CLOCK_START_MS = Date.UTC(2025, 0);
// An ensemble that is only seconds old can be this many epochs ahead of a correct clock.
const MAX_EPOCH_LEAD = 10;
const FALLBACK_EPOCH_INCREMENT = 2 ** 16;
// An epoch has 31 bits, and the new ensemble needs headroom for its elections.
const MAX_FIRST_EPOCH = 2 ** 31 - 2 ** 20;

const getClockEpoch = (nowMs: number): number => Math.floor((nowMs - CLOCK_START_MS) / 1000);

/** Whether `nowMs` is too early to be the current time of an ensemble that has reached `epoch`. */
export function isClockBehindEpoch(epoch: number, nowMs: number): boolean {
  return epoch - getClockEpoch(nowMs) > MAX_EPOCH_LEAD;
}

/**
 * Returns an epoch for an ensemble that may not know its predecessor's last one, because it starts empty or from a copy
 * with `lastEpoch`. The seconds since 2025 exceed the epochs of the unknown elections, and fit in an epoch until 2093.
 */
export function getNextEpoch(lastEpoch: number, nowMs: number): number {
  const clockEpoch = getClockEpoch(nowMs);
  const increment = isClockBehindEpoch(lastEpoch, nowMs) ? FALLBACK_EPOCH_INCREMENT : 1;
  const epoch = Math.max(clockEpoch, lastEpoch + increment);
  if (epoch <= MAX_FIRST_EPOCH) return epoch;
  const cause =
    clockEpoch > lastEpoch
      ? `The system clock is at ${new Date(nowMs).toISOString()}`
      : `The data has epoch ${lastEpoch}`;
  throw new StorageError(
    `${cause}, so the new epoch ${epoch} would exceed the limit of ${MAX_FIRST_EPOCH}. Nothing was changed.`,
  );
}
