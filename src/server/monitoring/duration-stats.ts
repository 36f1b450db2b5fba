/** The inclusive upper bounds of the histogram buckets. */
export const BUCKET_BOUNDS_MS: readonly number[] = [
  0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000,
];

/** The count, sum, minimum and maximum of a series of durations. */
export class DurationStats {
  count = 0;
  totalMs = 0;
  minMs = 0;
  maxMs = 0;

  get averageMs(): number {
    return this.count === 0 ? 0 : this.totalMs / this.count;
  }

  record(ms: number): void {
    if (this.count++ === 0 || ms < this.minMs) this.minMs = ms;
    if (ms > this.maxMs) this.maxMs = ms;
    this.totalMs += ms;
  }
}

/** A histogram of durations. `record` runs for every write, so it does no allocation or map lookup. */
export class DurationHistogram extends DurationStats {
  /** The non-cumulative count for each of {@link BUCKET_BOUNDS_MS}, followed by the overflow count. */
  readonly buckets = new Float64Array(BUCKET_BOUNDS_MS.length + 1);

  override record(ms: number): void {
    super.record(ms);
    let index = 0;
    while (index < BUCKET_BOUNDS_MS.length && ms > (BUCKET_BOUNDS_MS[index] as number)) index++;
    this.buckets[index] = (this.buckets[index] as number) + 1;
  }
}
