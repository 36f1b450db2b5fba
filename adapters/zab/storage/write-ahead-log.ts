import { MalformedDataError } from '../../../src/model/error-base.ts';
import { formatZxid, compareZxids, type Zxid } from '../../../src/model/zxid.ts';
import type { DiskFile } from '../../../src/runtime/disk.ts';
import type { Random } from '../../../src/runtime/random.ts';
import { encodeEnvelope } from '../format/envelope.ts';
import { isSamePosition, type LogPosition, type LogRecord } from '../format/log-record.ts';
import type { DataDirectory } from './data-directory.ts';
import { encodeCommitMarker, parseSegment, SALT_BYTES, segmentHeaderCodec, type SegmentContent } from './segment.ts';

export interface Segment {
  readonly number: number;
  readonly path: string;
  /** The position of the last record before this segment. */
  readonly base: LogPosition;
}

/** The segment that is open for appending. */
interface ActiveSegment {
  readonly path: string;
  readonly file: DiskFile;
  readonly salt: Buffer;
  /** Where the next write starts. */
  endOffset: number;
  /** The file size, including preallocated zeros. */
  fileBytes: number;
}

// Syncing a write that extends a file also commits the file system's journal, which can double the cost of a small
// write. So a small write that extends the file preallocates zeros for later writes. For a large write that would cost
// more.
const PREALLOCATION_ZEROS = Buffer.alloc(256 * 1024);
const SMALL_WRITE_BYTES = 16 * 1024;

/** The log, stored as a sequence of segment files. Only `read` and `purge` may run concurrently with other calls. */
export class WriteAheadLog {
  /** Oldest first, with consecutive numbers. */
  segments: Segment[] = [];
  readonly #directory: DataDirectory;
  readonly #random: Random;
  #activeSegment: ActiveSegment | undefined;

  constructor(directory: DataDirectory, random: Random) {
    this.#directory = directory;
    this.#random = random;
  }

  /** Reopens the newest segment for appending after a restart, and truncates any torn write at its end. */
  async resume(path: string, bytes: Buffer, content: SegmentContent): Promise<void> {
    const { file } = await this.#reopenSegment(path, content.header.salt, content.endOffset);
    // After a crash or a failed sync, the last write may exist only in the page cache, even marked clean. Rewrite it.
    const lastWrite = bytes.subarray(content.lastWriteOffset, content.endOffset);
    if (lastWrite.length > 0) await file.write(content.lastWriteOffset, [lastWrite]);
  }

  /** Writes a commit marker for `applied`, followed by `records`, with one sync. */
  async append(records: readonly LogRecord[], applied: Zxid): Promise<void> {
    const { segmentBytes } = this.#directory.settings;
    let active = this.#activeSegment;
    if (records[0] && (!active || active.endOffset >= segmentBytes)) {
      active = await this.#createSegment(records[0].previous);
    }
    if (!active) return;
    const buffers = [encodeCommitMarker(active.salt, applied)];
    for (const record of records) buffers.push(record.bytes);
    const offset = active.endOffset;
    const endOffset = buffers.reduce((sum, buffer) => sum + buffer.length, offset);
    if (endOffset > active.fileBytes && endOffset - offset < SMALL_WRITE_BYTES && endOffset < segmentBytes) {
      const padding = PREALLOCATION_ZEROS.subarray(0, segmentBytes - endOffset);
      buffers.push(padding);
      active.fileBytes = endOffset + padding.length;
    }
    await active.file.write(offset, buffers);
    active.endOffset = endOffset;
  }

  /** Removes the records after `position`, newest first, so that a crash at any step leaves a prefix of the log. */
  async truncate(position: LogPosition): Promise<void> {
    const kept = this.#findSegmentAfter(position);
    if (!kept) {
      throw new MalformedDataError(
        `cannot truncate to zxid ${formatZxid(position)}, which precedes the oldest segment`,
      );
    }
    await this.close();
    if (this.#directory.state.cleanStopZxid) await this.#directory.saveState({ cleanStopZxid: undefined });
    const removed = this.segments.splice(this.segments.indexOf(kept) + 1);
    if (removed.length > 0) await this.#directory.saveState({ lastSegment: kept.number });
    for (const { path } of removed) await this.#directory.disk.remove(path);
    const bytes = await this.#directory.readFile(kept.path);
    const { header, records } = parseSegment(bytes, kept.path);
    const firstRemoved = records.find(({ previous }) => isSamePosition(previous, position));
    if (!firstRemoved) throw new MalformedDataError(`${kept.path} has no record after zxid ${formatZxid(position)}`);
    await this.#reopenSegment(kept.path, header.salt, firstRemoved.bytes.byteOffset - bytes.byteOffset);
  }

  /** Returns the records that end after `afterZxid`, up to the end of one segment. */
  async read(afterZxid: Zxid): Promise<LogRecord[]> {
    const segment = this.#findSegmentAfter(afterZxid);
    if (!segment) return [];
    // Stop at `endOffset`: a concurrent write beyond it could look like corruption.
    const length = segment.path === this.#activeSegment?.path ? this.#activeSegment.endOffset : undefined;
    const { records } = parseSegment(await this.#directory.readFile(segment.path, length), segment.path);
    return records.filter(({ last }) => compareZxids(last, afterZxid) > 0);
  }

  /** Removes the segments that contain no record after `upToZxid`. */
  async purge(upToZxid: Zxid): Promise<void> {
    const oldestRequired = this.#findSegmentAfter(upToZxid);
    if (!oldestRequired) return;
    for (const { path } of this.segments.splice(0, this.segments.indexOf(oldestRequired))) {
      await this.#directory.disk.remove(path);
    }
  }

  /** Counts the segments that `purge(to)` would remove and `purge(from)` would keep. */
  countSegmentsBetween(from: Zxid, to: Zxid): number {
    return this.segments.filter(({ base }) => compareZxids(base, from) > 0 && compareZxids(base, to) <= 0).length;
  }

  async close(): Promise<void> {
    const active = this.#activeSegment;
    this.#activeSegment = undefined;
    await active?.file.close();
  }

  /** Finds the segment that contains the first record after `zxid`. */
  #findSegmentAfter(zxid: Zxid): Segment | undefined {
    return this.segments.findLast(({ base }) => compareZxids(base, zxid) <= 0);
  }

  async #reopenSegment(path: string, salt: Buffer, endOffset: number): Promise<ActiveSegment> {
    const file = await this.#directory.disk.open(path, 'update');
    const active = (this.#activeSegment = { path, file, salt: Buffer.from(salt), endOffset, fileBytes: endOffset });
    await file.truncate(endOffset);
    return active;
  }

  async #createSegment(base: LogPosition): Promise<ActiveSegment> {
    const directory = this.#directory;
    await this.close();
    const { serverId, incarnation, lastSegment } = directory.state;
    const number = lastSegment + 1;
    const path = directory.getSegmentPath(number);
    const salt = this.#random.bytes(SALT_BYTES);
    const header = encodeEnvelope(segmentHeaderCodec, { serverId, incarnation, salt, base });
    const file = await directory.disk.open(path, 'create');
    const active = (this.#activeSegment = { path, file, salt, endOffset: header.length, fileBytes: header.length });
    await file.write(0, [header]);
    await directory.disk.syncFolder(directory.logPath);
    await directory.saveState({ lastSegment: number });
    this.segments.push({ number, path, base });
    return active;
  }
}
