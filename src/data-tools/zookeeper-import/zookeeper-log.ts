import adler from 'adler-32';
import { MalformedDataError } from '../../model/error-base.ts';
import { ByteReader } from '../../codec/byte-reader.ts';
import type { ByteWindow } from './byte-window.ts';
import { readFileHeader } from './zookeeper-snapshot.ts';

const MAGIC = 0x5a4b4c47;
const HEADER_BYTES = 16;
// An entry is a checksum (8 bytes, the first 4 of them zero), a length (4), a transaction and this byte.
const END_OF_ENTRY = 0x42;
const PREFIX_BYTES = 12;
const MIN_TRANSACTION_BYTES = 32;
const MAX_TRANSACTION_BYTES = 64 * 1024 * 1024;
const ZEROS = Buffer.alloc(4096);

/** Returns the size of the entry at the window's offset according to its length field, or 0 if that is out of range. */
function readEntrySize({ bytes, offset }: ByteWindow): number {
  const length = bytes.readUInt32BE(offset + 8);
  const isPlausible = length >= MIN_TRANSACTION_BYTES && length <= MAX_TRANSACTION_BYTES;
  return isPlausible ? PREFIX_BYTES + length + 1 : 0;
}

function isValidEntry({ bytes, offset }: ByteWindow, size: number): boolean {
  if (bytes.readUInt32BE(offset) !== 0 || bytes[offset + size - 1] !== END_OF_ENTRY) return false;
  return adler.buf(bytes.subarray(offset + PREFIX_BYTES, offset + size - 1)) === bytes.readInt32BE(offset + 4);
}

/** Classifies the bytes after the last valid entry: ZooKeeper's zero padding, a torn write, or more valid entries. */
async function classifyTail(window: ByteWindow): Promise<'zeros' | 'torn' | 'entries'> {
  let tailKind: 'zeros' | 'torn' = 'zeros';
  while (window.available >= ZEROS.length || (await window.fill(ZEROS.length)) || window.available > 0) {
    const { bytes, offset, available } = window;
    if (available >= ZEROS.length && ZEROS.compare(bytes, offset, offset + ZEROS.length) === 0) {
      // An entry's prefix starts with zeros, so rescan the last of these.
      window.offset += ZEROS.length - PREFIX_BYTES;
      continue;
    }
    if (bytes[offset] !== 0) tailKind = 'torn';
    const size = available >= PREFIX_BYTES && bytes.readUInt32BE(offset) === 0 ? readEntrySize(window) : 0;
    if (size > 0 && (await window.fill(size)) && isValidEntry(window, size)) return 'entries';
    window.offset++;
  }
  return tailKind;
}

/**
 * Calls `visit` for each transaction in a log, and returns whether the log ends in a torn write. Throws a
 * `MalformedDataError` if a complete entry fails its checksum, or if a valid entry follows invalid bytes.
 */
export async function readZooKeeperLog(window: ByteWindow, visit: (transaction: ByteReader) => void): Promise<boolean> {
  // A crash can leave a new log with no header.
  if (!(await window.fill(HEADER_BYTES))) return false;
  if (window.bytes.readUInt32BE(0) !== 0) readFileHeader(new ByteReader(window.bytes), MAGIC);
  window.offset = HEADER_BYTES;
  let hasCorruptEntry = false;
  while (window.available >= PREFIX_BYTES || (await window.fill(PREFIX_BYTES))) {
    const size = readEntrySize(window);
    if (size === 0 || (window.available < size && !(await window.fill(size)))) break;
    if (!isValidEntry(window, size)) {
      hasCorruptEntry = window.bytes[window.offset + size - 1] !== 0;
      break;
    }
    visit(new ByteReader(window.bytes, window.offset + PREFIX_BYTES, window.offset + size - 1));
    window.offset += size;
  }
  const { position } = window;
  const tail = await classifyTail(window);
  if (hasCorruptEntry || tail === 'entries') throw new MalformedDataError(`the log is corrupt at byte ${position}`);
  return tail === 'torn';
}
