import { joinZxid, MAX_COUNTER } from '../../src/model/zxid.ts';
import type { Batch, LogSink, ReplicatedLog } from '../../src/replication/adapter.ts';
import type { Clock } from '../../src/runtime/clock.ts';

/** Orders entries for the replicas of one process. The oldest open replica is the leader. */
export class MemoryLog {
  readonly #sinks = new Set<LogSink>();
  /** The sink of the last replica to close. It supplies the snapshot for the next replica if no other is open. */
  #lastClosedSink: LogSink | undefined;
  #pendingBatches: Batch[] = [];
  #epoch = 1;
  #counter = 0;

  addSink(sink: LogSink, clock: Clock): ReplicatedLog {
    const [leader] = this.#sinks;
    const snapshot = (leader ?? this.#lastClosedSink)?.takeSnapshot();
    if (snapshot !== undefined) {
      const loader = sink.onSnapshot(snapshot.zxid);
      for (const chunk of snapshot.chunks) loader.write(chunk);
      loader.finish();
    }
    this.#lastClosedSink = undefined;
    this.#sinks.add(sink);
    sink.onStatus(leader === undefined ? 'leading' : 'following');
    return {
      append: (entries) => {
        if (this.#sinks.has(sink)) this.#appendBatch(entries, clock.wallMs());
      },
      // Delivered entries are not retained, so there is nothing to compact.
      saveSnapshot: () => undefined,
      close: () => this.#removeSink(sink),
    };
  }

  #appendBatch(entries: readonly Uint8Array[], timeMs: number): void {
    if (entries.length === 0) return;
    if (this.#counter + entries.length > MAX_COUNTER) {
      this.#epoch++;
      this.#counter = 0;
    }
    const batch = { firstZxid: joinZxid(this.#epoch, this.#counter + 1), timeMs, entries };
    this.#counter += entries.length;
    if (this.#pendingBatches.push(batch) === 1) queueMicrotask(() => this.#deliverBatches());
  }

  #deliverBatches(): void {
    const batches = this.#pendingBatches;
    this.#pendingBatches = [];
    for (const batch of batches) for (const sink of this.#sinks) sink.onBatch(batch);
  }

  async #removeSink(sink: LogSink): Promise<void> {
    const [leader] = this.#sinks;
    if (!this.#sinks.delete(sink)) return;
    if (this.#sinks.size === 0) {
      this.#lastClosedSink = sink;
      this.#pendingBatches = [];
    }
    await Promise.resolve();
    const [successor] = this.#sinks;
    if (leader === sink) successor?.onStatus('leading');
  }
}
