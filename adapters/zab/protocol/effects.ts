import type { Zxid } from '../../../src/model/zxid.ts';
import type { LogPosition, LogRecord } from '../format/log-record.ts';
import type { Message } from '../format/messages.ts';
import type { HardState } from './hard-state.ts';

/** Requests are executed in order, and each is durable before the next starts. */
export type DiskRequest =
  | { readonly kind: 'append'; readonly record: LogRecord }
  /** Writes a commit marker, which records that the log before it is durable and how much of it is applied. */
  | { readonly kind: 'commitMarker' }
  | { readonly kind: 'truncate'; readonly to: LogPosition }
  | { readonly kind: 'state'; readonly change: Partial<HardState> }
  /** Appends a part to the snapshot that is being received. */
  | { readonly kind: 'stage'; readonly part: Buffer; readonly isFirst: boolean }
  /** Atomically replaces the whole log with the staged snapshot. */
  | { readonly kind: 'install'; readonly at: LogPosition }
  /** Waits for all earlier requests, and discards a partially staged snapshot. */
  | { readonly kind: 'drain' };

/** The I/O that the protocol requests. Every call is asynchronous, and each `done` callback runs as a new event. */
export interface Effects {
  send(peerId: number, message: Message): void;
  /** Closes the link. No further event is delivered for it, including `onLinkDown`. */
  disconnect(peerId: number, reason: string): void;
  write(request: DiskRequest, done: () => void): void;
  /** Reads the next records after `after` from disk. Passes none to `done` if they have been purged. */
  read(after: Zxid, done: (records: readonly LogRecord[]) => void): void;
  /** Runs `done` after pending events. */
  defer(done: () => void): void;
  log(level: 'info' | 'warn', message: string, fields: object): void;
}
