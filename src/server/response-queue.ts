import type { ConnectResponse } from '../model/connection.ts';
import { Fifo } from '../util/fifo.ts';
import type { InvalidRequest, Request } from '../model/request.ts';
import type { Result } from '../model/result.ts';
import type { StatSource } from '../model/stat.ts';
import type { WatchEvent } from '../model/watch.ts';
import type { Zxid } from '../model/zxid.ts';
import type { Socket } from '../runtime/network.ts';
import { ByteWriter } from '../codec/byte-writer.ts';
import { writeConnectResponse } from '../protocol/handshake.ts';
import { writeEvent, writeReply } from '../protocol/replies.ts';
import type { MemoryBudget, UnsentUsage } from './memory-budget.ts';
import { SegmentWriter, type Segment } from './segment-writer.ts';

export type OutgoingMessage =
  | {
      readonly kind: 'reply';
      readonly xid: number;
      readonly zxid: Zxid | undefined;
      readonly request: Request | InvalidRequest;
      readonly result: Result<StatSource>;
      /** The estimated memory of `request` and `result`. */
      readonly bytes: number;
    }
  | { readonly kind: 'event'; readonly event: WatchEvent; readonly zxid: Zxid | undefined }
  | { readonly kind: 'grant'; readonly grant: ConnectResponse; readonly withReadOnlyFlag: boolean };

const HIGH_WATER_BYTES = 256 * 1024;
/** Replaces `HIGH_WATER_BYTES` while the budget is under pressure. */
const LOW_WATER_BYTES = 32 * 1024;
/** A connection that is limited to `LOW_WATER_BYTES` stays within this, including its socket's write buffer. */
const REPLY_ALLOWANCE_BYTES = 128 * 1024;
const BACKLOG_ALLOWANCE_BYTES = 32 * 1024;
const BACKLOG_MESSAGE_BYTES = 200;
/** `BACKLOG_MESSAGE_BYTES` covers an event's path up to this length. */
const SHORT_PATH_LENGTH = 128;
/** Limits how long one connection's large replies block the event loop. */
const MAX_FLUSH_BYTES = 2 * 1024 * 1024;
const MIN_COUNTED_DATA_BYTES = 1024;
const NO_ZNODES: readonly StatSource[] = [];

/** Returns the znodes with large data that `result` references. */
function findLargeZnodes(result: Result<StatSource>): readonly StatSource[] {
  if ('results' in result) return result.results.flatMap(findLargeZnodes);
  const node = 'stat' in result ? result.stat : undefined;
  return node?.data && node.data.length >= MIN_COUNTED_DATA_BYTES ? [node] : NO_ZNODES;
}

function getDataBytes(result: Result<StatSource>): number {
  if (result.kind === 'data') return result.data?.length ?? 0;
  return result.kind === 'multiRead' || result.kind === 'changes'
    ? result.results.reduce((sum, item) => sum + getDataBytes(item), 0)
    : 0;
}

/**
 * The outgoing messages of one connection. While the client reads slowly, messages are queued unencoded, and large data
 * is sent in slices straight from the tree. So many replies for one large znode do not copy its data.
 */
export class ResponseQueue implements UnsentUsage {
  readonly #socket: Socket;
  readonly #budget: MemoryBudget;
  // Messages are sent in this order: the segments, the writer's bytes, the backlog.
  readonly #segments = new Fifo<Segment>();
  readonly #writer = new ByteWriter();
  readonly #backlog = new Fifo<OutgoingMessage>();
  /** The number of bytes of the first segment that have been sent. */
  #segmentOffset = 0;
  #segmentZnodes = NO_ZNODES;
  /** The Buffers in `#segments`, and the requests and results in `#backlog`. */
  #retainedBytes = 0;
  /** What the paths of the events in `#backlog` add to `BACKLOG_MESSAGE_BYTES`. */
  #longPathBytes = 0;
  #znodeReferenceCount = 0;
  #writtenBytes = 0;
  /** The size of the socket's write buffer at the last write, and so an upper bound on its current size. */
  #queuedBytes = 0;
  /** Whether the socket will emit a drain event. Writing may stop only then. */
  #needsDrain = false;

  constructor(socket: Socket, budget: MemoryBudget) {
    this.#socket = socket;
    this.#budget = budget;
  }

  get hasBacklog(): boolean {
    return this.#backlog.length > 0 || this.#segments.length > 0;
  }

  get needsDrain(): boolean {
    return this.#needsDrain;
  }

  /** The number of bytes that had left the socket's write buffer at the last write or flush. */
  get sentBytes(): number {
    return this.#writtenBytes - this.#queuedBytes;
  }

  get replyBytes(): number {
    return Math.max(0, this.#queuedBytes + this.#writer.length + this.#retainedBytes - REPLY_ALLOWANCE_BYTES);
  }

  get backlogBytes(): number {
    return Math.max(0, this.#backlog.length * BACKLOG_MESSAGE_BYTES + this.#longPathBytes - BACKLOG_ALLOWANCE_BYTES);
  }

  get retainsZnodes(): boolean {
    return this.#znodeReferenceCount > 0;
  }

  /** Whether it uses any of the budget. */
  get exceedsAllowance(): boolean {
    return this.replyBytes > 0 || this.backlogBytes > 0 || this.retainsZnodes;
  }

  add(message: OutgoingMessage): void {
    // One batch can cause any number of events, so the socket takes what it can before they are queued.
    if (message.kind === 'event' && !this.hasBacklog && !this.#needsDrain && this.#isFull()) this.#writeEncoded();
    if (!this.hasBacklog && !this.#isFull()) return this.#encode(message);
    this.#backlog.push(message);
    this.#countBacklogMessage(message, 1);
  }

  onDrain(): void {
    this.#needsDrain = false;
  }

  /** Writes what the socket accepts. Returns true if more can be written without waiting for it to drain. */
  flush(): boolean {
    this.#queuedBytes = this.#socket.queuedBytes;
    if (this.#queuedBytes === 0) this.#needsDrain = false;
    while (this.#backlog.length > 0 && !this.#isFull()) {
      const message = this.#backlog.shift() as OutgoingMessage;
      this.#countBacklogMessage(message, -1);
      this.#encode(message);
    }
    this.#writeEncoded();
    return this.hasBacklog && !this.#needsDrain;
  }

  /** Drops all unsent messages. */
  discard(): void {
    for (const message of this.#backlog.drain()) this.#countBacklogMessage(message, -1);
    this.#segments.drain();
    this.#setSegmentZnodes(NO_ZNODES);
    this.#writer.take();
    this.#retainedBytes = this.#queuedBytes = 0;
  }

  #exceedsWaterMark(bytes: number): boolean {
    return bytes >= LOW_WATER_BYTES && (bytes >= HIGH_WATER_BYTES || this.#budget.isUnderPressure);
  }

  #isFull(): boolean {
    const socketBytes = this.#needsDrain ? this.#queuedBytes : 0;
    return this.#segments.length > 0 || this.#exceedsWaterMark(socketBytes + this.#writer.length);
  }

  #encode(message: OutgoingMessage): void {
    if (message.kind === 'reply' && this.#exceedsWaterMark(getDataBytes(message.result))) {
      const segmentWriter = new SegmentWriter();
      writeReply(segmentWriter, message.xid, message.zxid, message.request, message.result);
      this.#setSegmentZnodes(findLargeZnodes(message.result));
      return this.#addSegments([this.#writer.take(), ...segmentWriter.finish()]);
    }
    const writer = this.#writer;
    const frameStart = writer.beginFrame();
    if (message.kind === 'reply') writeReply(writer, message.xid, message.zxid, message.request, message.result);
    else if (message.kind === 'event') writeEvent(writer, message.event, message.zxid);
    else writeConnectResponse(writer, message.grant, message.withReadOnlyFlag);
    // A socket reports progress only between writes, so a long reply is sent in slices.
    if (writer.endFrame(frameStart) > HIGH_WATER_BYTES) this.#addSegments([writer.take()]);
  }

  #addSegments(segments: readonly Segment[]): void {
    for (const segment of segments) {
      if (segment.length === 0) continue;
      this.#segments.push(segment);
      if (typeof segment !== 'string') this.#retainedBytes += segment.length;
    }
  }

  #writeEncoded(): void {
    if (this.#writer.length > 0) return this.#write(this.#writer.take());
    for (let sentBytes = 0; this.#segments.length > 0 && !this.#needsDrain && sentBytes < MAX_FLUSH_BYTES;) {
      const slice = this.#takeSlice(this.#budget.isUnderPressure ? LOW_WATER_BYTES : HIGH_WATER_BYTES);
      sentBytes += slice.length;
      this.#write(slice);
    }
  }

  /** Removes up to `maxBytes` from the segments, and returns them as one Buffer. */
  #takeSlice(maxBytes: number): Buffer {
    const slice = Buffer.allocUnsafe(maxBytes);
    let length = 0;
    for (let segment; length < maxBytes && (segment = this.#segments.at(0)) !== undefined;) {
      const start = this.#segmentOffset;
      const end = Math.min(segment.length, start + maxBytes - length);
      length +=
        typeof segment === 'string'
          ? slice.write(segment.slice(start, end), length, 'latin1')
          : segment.copy(slice, length, start, end);
      this.#segmentOffset = end % segment.length;
      if (end < segment.length) continue;
      this.#segments.shift();
      if (typeof segment !== 'string') this.#retainedBytes -= segment.length;
    }
    if (this.#segments.length === 0) this.#setSegmentZnodes(NO_ZNODES);
    return slice.subarray(0, length);
  }

  #write(bytes: Buffer): void {
    this.#writtenBytes += bytes.length;
    const isAccepted = this.#socket.write(bytes);
    this.#queuedBytes = this.#socket.queuedBytes;
    this.#needsDrain ||= !isAccepted;
  }

  #countBacklogMessage(message: OutgoingMessage, delta: 1 | -1): void {
    if (message.kind === 'event')
      this.#longPathBytes += delta * Math.max(0, message.event.path.length - SHORT_PATH_LENGTH);
    if (message.kind !== 'reply') return;
    this.#retainedBytes += delta * message.bytes;
    this.#countZnodes(findLargeZnodes(message.result), delta);
  }

  #setSegmentZnodes(nodes: readonly StatSource[]): void {
    this.#countZnodes(nodes, 1);
    this.#countZnodes(this.#segmentZnodes, -1);
    this.#segmentZnodes = nodes;
  }

  #countZnodes(nodes: readonly StatSource[], delta: 1 | -1): void {
    for (const node of nodes) this.#budget.addZnodeReference(node, delta);
    this.#znodeReferenceCount += delta * nodes.length;
  }
}
