import { MalformedDataError, toError } from '../../src/model/error-base.ts';
import { joinZxid, MAX_COUNTER } from '../../src/model/zxid.ts';
import type { LogSink } from '../../src/replication/adapter.ts';
import { invariant } from '../../src/util/invariant.ts';
import { decodeSnapshotMetadata, type LogHeader, type LogPosition, type LogRecord } from './format.ts';
import type { LogMetadata, LogStore } from './log-store.ts';

/** Tracks which log a sink is reading and its position in it, and delivers the records and snapshots to the sink. */
export class LogCursor {
  /** Undefined once the log is closed. */
  sink: LogSink | undefined;
  /** The header under which the position was last validated. */
  #header: LogHeader | undefined;
  #position: LogPosition | undefined;

  constructor(sink: LogSink) {
    this.sink = sink;
  }

  get position(): LogPosition {
    invariant(this.#position !== undefined, 'the cursor is attached to a log before its position is read');
    return this.#position;
  }

  get index(): number {
    return this.#position?.index ?? 0;
  }

  /** If the log in Redis doesn't extend the records that the sink has received, resets the sink and returns true. */
  resetIfDiverged({ header, baseIndex, recordId }: LogMetadata): boolean {
    const position = this.#position;
    if (position === undefined) return false;
    // A compacted record can't be compared, but an unchanged generation means that no data loss has been detected.
    const isPrefix = position.index >= baseIndex ? recordId === position.recordId : header?.era === this.#header?.era;
    if (isPrefix && header !== undefined && header.id === this.#header?.id) return false;
    this.#position = undefined;
    this.sink?.onStatus('reset');
    return true;
  }

  /** Moves the cursor to a record that the log retains, loading the snapshot if necessary. */
  async attach(store: LogStore, header: LogHeader, { baseIndex, snapshotJson }: LogMetadata): Promise<void> {
    if (this.#position === undefined || this.#position.index < baseIndex) {
      this.#position =
        snapshotJson === ''
          ? { index: 0, recordId: header.id, epoch: 0, counter: 0 }
          : await this.#loadSnapshot(store, snapshotJson);
    }
    this.#header = header;
  }

  /** Advances past the next record, and delivers its entries, if any, to the sink. */
  deliverRecord(recordId: string, record: LogRecord): void {
    const { index, epoch, counter } = this.position;
    if ('epoch' in record) {
      this.#position = { index: index + 1, recordId, epoch: Math.max(record.epoch, epoch + 1), counter: 0 };
      return;
    }
    const { timeMs, entries } = record;
    const start = counter + entries.length > MAX_COUNTER ? { epoch: epoch + 1, counter: 0 } : { epoch, counter };
    this.#position = { index: index + 1, recordId, epoch: start.epoch, counter: start.counter + entries.length };
    // The counter is 0 only after an epoch record, which only a completed recovery delay appends.
    const endsSessions = counter === 0;
    this.sink?.onBatch({ firstZxid: joinZxid(start.epoch, start.counter + 1), timeMs, entries, endsSessions });
  }

  async #loadSnapshot(store: LogStore, snapshotJson: string): Promise<LogPosition> {
    const { position, zxid, chunkCount } = decodeSnapshotMetadata(snapshotJson);
    const loader = this.sink?.onSnapshot(zxid);
    const runLoaderStep = (step: () => void): void => {
      try {
        if (this.sink !== undefined) step();
      } catch (cause) {
        throw new MalformedDataError(`Failed to load the snapshot from Redis: ${toError(cause).message}`, { cause });
      }
    };
    for (let chunkIndex = 0; chunkIndex < chunkCount; chunkIndex++) {
      const chunk = await store.readChunk(snapshotJson, chunkIndex);
      runLoaderStep(() => loader?.write(chunk));
    }
    runLoaderStep(() => loader?.finish());
    return position;
  }
}
