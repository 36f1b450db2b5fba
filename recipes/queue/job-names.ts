// A job's name encodes all of its mutable state. So a move copies its data without decoding it, and two equal names
// are the same state.
export const MAX_PRIORITY = 100;

/** The maximum number of jobs in one multi. A key has two hex digits for the index in the batch. */
export const MAX_BATCH_SIZE = 256;

const KEY_DIGITS = 20;

/** A job's key, in hex: its priority (inverted, so the highest sorts first), arrival zxid and index in its batch. */
export const JOB_KEY_PATTERN = `[\\da-f]{${KEY_DIGITS}}`;

/** A job's name: `<key>-<sizeKib>-<failures>-<losses>`. */
export const JOB_NAME_PATTERN = `${JOB_KEY_PATTERN}-\\d{1,4}-\\d{1,9}-\\d{1,9}`;

/** The fields of a job's name. */
export interface JobMetadata {
  /** Never changes, and sorts in claim order. */
  readonly key: string;
  /** The size of the data, rounded down, so that a batch can be sized before it is read. */
  readonly sizeKib: number;
  /** How many times a handler has thrown. */
  readonly failures: number;
  /** How many times the job has stalled. */
  readonly losses: number;
}

function formatHex(value: number | bigint, digits: number): string {
  return value.toString(16).padStart(digits, '0');
}

export function formatJobKey(priority: number, arrivalZxid: bigint, batchIndex: number): string {
  return formatHex(MAX_PRIORITY - priority, 2) + formatHex(arrivalZxid, 16) + formatHex(batchIndex, 2);
}

export function parsePriority(key: string): number {
  return MAX_PRIORITY - parseInt(key.slice(0, 2), 16);
}

export function parseArrivalZxid(key: string): bigint {
  return BigInt(`0x${key.slice(2, 18)}`);
}

export function formatJobName({ key, sizeKib, failures, losses }: JobMetadata): string {
  return `${key}-${sizeKib}-${failures}-${losses}`;
}

/** Parses a job's name. It may have a due time as its prefix, or a serial number or a reason as its suffix. */
export function parseJobName(name: string): JobMetadata {
  const [prefixedKey = '', sizeKib, failures, losses] = name.split('-');
  return {
    key: prefixedKey.slice(-KEY_DIGITS),
    sizeKib: Number(sizeKib),
    failures: Number(failures),
    losses: Number(losses),
  };
}

// Due times are rounded up to a slot, so that jobs that are due together share buckets.
const SLOT_MS = 16;
const SLOT_DIGITS = 10;

/** Returns a name that sorts by `dueMs`. The first two hex digits of `suffix` shard a slot into buckets. */
export function formatTimedName(dueMs: number, suffix: string): string {
  return formatHex(Math.ceil(dueMs / SLOT_MS), SLOT_DIGITS) + suffix;
}

/** Returns the `suffix` that was passed to {@link formatTimedName}. */
export function parseTimedNameSuffix(name: string): string {
  return name.slice(SLOT_DIGITS);
}

export function formatDelayedJobName(dueMs: number, metadata: JobMetadata): string {
  const zxidLowByte = metadata.key.slice(16, 18);
  return formatTimedName(dueMs, zxidLowByte + formatJobName(metadata));
}

/** Returns the exclusive upper bound of the timed names that are due at `nowMs`. */
export function getDueUpperBound(nowMs: number): string {
  return formatHex(Math.floor(nowMs / SLOT_MS) + 1, SLOT_DIGITS);
}

export function parseDueMs(timedName: string): number {
  return parseInt(timedName.slice(0, SLOT_DIGITS), 16) * SLOT_MS;
}
