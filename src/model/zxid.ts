/** A position in the log, split so that hot paths need no `bigint`. Both halves are unsigned 32-bit numbers. */
export interface Zxid {
  readonly epoch: number;
  readonly counter: number;
}

/** The maximum counter within an epoch. */
export const MAX_COUNTER = 0xffff_ffff;

/** A command's zxid, and the timestamp that the log gave its batch. Znodes share instances. */
export class CommitStamp implements Zxid {
  readonly epoch: number;
  readonly counter: number;
  readonly timeMs: number;

  constructor(epoch: number, counter: number, timeMs: number) {
    this.epoch = epoch;
    this.counter = counter;
    this.timeMs = timeMs;
  }
}

/** The stamp of a new tree and of its znodes. */
export const INITIAL_STAMP = new CommitStamp(0, 0, 0);

/** Combines `epoch` and `counter` into the 64-bit zxid of the public API. */
export function joinZxid(epoch: number, counter: number): bigint {
  return (BigInt(epoch) << 32n) | BigInt(counter);
}

/** The inverse of {@link joinZxid}. */
export function splitZxid(zxid: bigint): Zxid {
  return { epoch: Number(BigInt.asUintN(32, zxid >> 32n)), counter: Number(BigInt.asUintN(32, zxid)) };
}

/** Negative if `a` is earlier than `b`, zero if they are equal, positive if it is later. */
export function compareZxids(a: Zxid, b: Zxid): number {
  return a.epoch - b.epoch || a.counter - b.counter;
}

export function getEarlierZxid(a: Zxid, b: Zxid): Zxid {
  return compareZxids(a, b) < 0 ? a : b;
}

/** Formats a zxid or a session id as ZooKeeper does: unsigned hexadecimal with a `0x` prefix. */
export function formatHex(value: bigint): string {
  return `0x${BigInt.asUintN(64, value).toString(16)}`;
}

/** Formats a split zxid like {@link formatHex}. */
export function formatZxid({ epoch, counter }: Zxid): string {
  return formatHex(joinZxid(epoch, counter));
}
