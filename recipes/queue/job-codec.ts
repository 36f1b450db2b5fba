import { RequestTooLargeError } from 'quorate';
import { stringifyArgument, tryParseJson } from '../internal/json.ts';
import { encodeVersionedJson, tryDecodeVersionedJson } from '../internal/versioned-json.ts';

const FORMAT_VERSION = 1;
const NEWLINE = 0x0a;
const MAX_BODY_BYTES = 512 * 1024;

/** The maximum size of a job's znode data: the body, plus the longest job header and dead-letter header. */
export const MAX_DATA_BYTES = MAX_BODY_BYTES + 16 * 1024;

/** The maximum delay or deduplication period: about a century. */
export const MAX_DURATION_MS = 3e12;

/** The options that are stored with a job's value. */
export interface JobHeader {
  readonly id?: string | undefined;
  readonly dedupeMs?: number | undefined;
}

/** Why a job became a dead letter: it reached `maxFailures`, it reached `maxLosses`, or its data can't be decoded. */
export type DeadLetterReason = 'failed' | 'lost' | 'unreadable';

/** An envelope is one line of versioned JSON, followed by an opaque body. */
export function encodeEnvelope(fields: object, body: Uint8Array = new Uint8Array()): Buffer {
  return Buffer.concat([Buffer.from(`${encodeVersionedJson(FORMAT_VERSION, fields)}\n`), body]);
}

/** Returns undefined unless `data` is an envelope in this format version. */
export function decodeEnvelope(data: Buffer): { fields: Record<string, unknown>; body: Buffer } | undefined {
  const newlineOffset = data.indexOf(NEWLINE);
  if (newlineOffset < 0) return undefined;
  const fields = tryDecodeVersionedJson(FORMAT_VERSION, data.subarray(0, newlineOffset));
  return fields && { fields, body: data.subarray(newlineOffset + 1) };
}

export function encodeJob(path: string, value: unknown, header: JobHeader): Buffer {
  const isBytes = value instanceof Uint8Array;
  const body = isBytes
    ? value
    : Buffer.from(stringifyArgument(path, value, 'A job must be bytes or JSON-serializable'));
  if (body.length > MAX_BODY_BYTES) {
    const message = `The job is ${body.length} bytes, which exceeds the limit of ${MAX_BODY_BYTES} bytes. Store it elsewhere, and queue a reference.`;
    throw new RequestTooLargeError(message, { path });
  }
  return encodeEnvelope({ type: isBytes ? 'bytes' : 'json', ...header }, body);
}

/** Returns undefined unless `data` is a job in this format version. */
export function decodeJob(data: Buffer): { header: JobHeader; value: unknown } | undefined {
  const envelope = decodeEnvelope(data);
  if (envelope === undefined) return undefined;
  const { type, id, dedupeMs } = envelope.fields;
  // Bytes are copied because a handler may mutate them, and `data` is written again if the job is retried.
  const value =
    type === 'bytes' ? Buffer.from(envelope.body) : type === 'json' ? tryParseJson(envelope.body) : undefined;
  if (value === undefined) return undefined;
  return { header: typeof id === 'string' && isValidTimeMs(dedupeMs) ? { id, dedupeMs } : {}, value };
}

/** Whether a stored time or duration fits in a timed name, even after the current time is added to it. */
export function isValidTimeMs(value: unknown): value is number {
  return typeof value === 'number' && value >= 0 && value <= 4 * MAX_DURATION_MS;
}

export function encodeDeadLetter(reason: DeadLetterReason, message: string, jobData: Buffer): Buffer {
  return encodeEnvelope({ reason, message }, jobData);
}

/** The name suffix of a compact dead letter, whose data is only the job's, without a reason or an error message. */
export const REASON_SUFFIXES: Readonly<Record<DeadLetterReason, string>> = {
  failed: '-f',
  lost: '-l',
  unreadable: '-u',
};

export function decodeDeadLetter(
  name: string,
  data: Buffer,
): { reason: DeadLetterReason; message: string; jobData: Buffer } {
  const reasons = Object.keys(REASON_SUFFIXES) as DeadLetterReason[];
  const suffixReason = reasons.find((reason) => name.endsWith(REASON_SUFFIXES[reason]));
  if (suffixReason) {
    return { reason: suffixReason, message: 'The error message was not stored: the tree was full.', jobData: data };
  }
  const envelope = decodeEnvelope(data);
  const { reason, message } = envelope?.fields ?? {};
  const isKnownReason = reason === 'failed' || reason === 'lost' || reason === 'unreadable';
  if (envelope && isKnownReason && typeof message === 'string') return { reason, message, jobData: envelope.body };
  return { reason: 'unreadable', message: "The znode's data is not a valid dead letter.", jobData: data };
}
