// Uses Intl, because Temporal is optional when Node is built.
const DAY_MS = 86_400_000;

/** Abbreviations that are not IANA names. Intl accepts them, but takes BST for Bangladesh and AST for Alaska. */
const NON_IANA_ABBREVIATION = /^(?!UTC|UCT|GMT|[CEMW]ET|[EHM]ST|PRC|RO[CK])[A-Z]{3}$/i;

/** The UTC offsets of one time zone. A local time is represented as if it were UTC. */
export class TimeZone {
  readonly #format: Intl.DateTimeFormat;

  /** Throws a `RangeError` if `name` is not a time zone. */
  constructor(name: string) {
    if (NON_IANA_ABBREVIATION.test(name)) throw new RangeError('expected an IANA name, such as Europe/London');
    this.#format = new Intl.DateTimeFormat('en-US', { timeZone: name, timeZoneName: 'longOffset' });
  }

  getOffsetMs(atMs: number): number {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /GMT([-+])(\d+):(\d+)(?::(\d+))?/.exec(this.#format.format(atMs)) ?? [];
    return (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  }

  /** Returns the time of the clock change that skips `localMs`, or undefined if that local time exists. */
  findSkippingTransitionMs(localMs: number): number | undefined {
    const [oldOffsetMs, newOffsetMs] = [this.getOffsetMs(localMs - DAY_MS), this.getOffsetMs(localMs + DAY_MS)];
    if (newOffsetMs <= oldOffsetMs) return undefined;
    const hasChanged = (atMs: number): boolean => this.getOffsetMs(atMs) !== oldOffsetMs;
    let [beforeMs, afterMs] = [localMs - newOffsetMs, localMs - oldOffsetMs];
    if (hasChanged(beforeMs) || !hasChanged(afterMs)) return undefined;
    while (afterMs - beforeMs > 1) {
      const middleMs = Math.floor((beforeMs + afterMs) / 2);
      if (hasChanged(middleMs)) afterMs = middleMs;
      else beforeMs = middleMs;
    }
    return afterMs;
  }
}
