import { compareZxids, INITIAL_STAMP, type Zxid } from '../model/zxid.ts';
import type { NodeChange } from '../tree/command.ts';
import { getAclFootprint } from '../tree/znode.ts';
import { Fifo } from '../util/fifo.ts';

const MAX_HISTORY_BYTES = 8 * 1024 * 1024;
const CHANGE_OVERHEAD_BYTES = 200;

function getChangeFootprint({ path, acl }: NodeChange): number {
  return CHANGE_OVERHEAD_BYTES + 2 * path.length + getAclFootprint(acl);
}

/** A bounded buffer of the most recent changes, shared by all of a replica's `readChanges` requests. */
export class ChangeHistory {
  readonly #changes = new Fifo<NodeChange>();
  #bytes = 0;
  #lastEvictedZxid: Zxid = INITIAL_STAMP;

  /** Ignores a repetition of the last change, which may match several watches. */
  recordChange(change: NodeChange): void {
    if (this.#changes.length > 0 && this.#changes.at(this.#changes.length - 1) === change) return;
    this.#changes.push(change);
    this.#bytes += getChangeFootprint(change);
    while (this.#bytes > MAX_HISTORY_BYTES) {
      const evicted = this.#changes.shift() as NodeChange;
      this.#bytes -= getChangeFootprint(evicted);
      this.#lastEvictedZxid = evicted.stamp;
    }
  }

  /** Returns the changes after `since`, oldest first, or undefined if some have been evicted. */
  findChanges(since: Zxid): NodeChange[] | undefined {
    if (compareZxids(since, this.#lastEvictedZxid) < 0) return undefined;
    const changes: NodeChange[] = [];
    for (let index = this.#changes.length - 1; index >= 0; index--) {
      const change = this.#changes.at(index) as NodeChange;
      if (compareZxids(change.stamp, since) <= 0) break;
      changes.push(change);
    }
    return changes.reverse();
  }
}
