import { compareZxids } from '../../src/model/zxid.ts';

/** The committed sequence, of which every server must apply a prefix. A log index is the length of such a prefix. */
export class ReferenceLog {
  /** `{ zxid, epoch, counter, timeMs, committedAtMs }` with a `submission` or a `membership`, in commit order. */
  entries = [];
  /**
   * Every entry passed to `append`, by id: `{ bytes, period, indexInPeriod, submittedAtMs, leadingSinceMs }`. `period`
   * is the availability period of its server, or undefined if the server was unavailable.
   */
  submissions = [];
  /** The membership at the start of the log, once a sink has received it. */
  initialMembership;
  onInitialMembership = () => {};
  onEntry = () => {};

  add(entry) {
    this.entries.push(entry);
    this.onEntry(entry);
  }

  /** Returns the log index that ends with the entry at `zxid`, or undefined if no such entry has committed. */
  findIndex(zxid) {
    let [low, high] = [0, this.entries.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      const order = compareZxids(this.entries[middle], zxid);
      if (order === 0) return middle + 1;
      if (order > 0) high = middle;
      else low = middle + 1;
    }
    return zxid.counter === 0 && low === 0 ? 0 : undefined;
  }

  getZxid(logIndex) {
    return this.entries[logIndex - 1]?.zxid ?? 0n;
  }
}
