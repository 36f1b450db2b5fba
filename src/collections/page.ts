// A page packs many map entries into one latin1 string. As objects, a million znodes are nine million allocations for
// the garbage collector to trace, and as many cache misses during a snapshot.
//
// Layout: the entry count (4 bytes), a descriptor per entry, then the entries, unsorted. A descriptor is one byte of
// the key's hash and the entry's length (2 bytes). An entry starts with its key, encoded by `ByteWriter.writeString`.

export type Page = string;

export const EMPTY_PAGE: Page = '\0\0\0\0';
const DESCRIPTORS_OFFSET = 4;
const DESCRIPTOR_BYTES = 3;
const KEY_OFFSET = 4;

/** Sets the encoded entry of `key` to `bytes`, or deletes the entry if `bytes` is empty. */
export interface PageUpdate {
  readonly hash: number;
  readonly key: string;
  readonly bytes: string;
}

/** The offsets of an entry and of its descriptor within a page. */
export interface EntryOffsets {
  readonly descriptor: number;
  readonly start: number;
  readonly end: number;
}

const readUint16 = (page: Page, offset: number): number => (page.charCodeAt(offset) << 8) | page.charCodeAt(offset + 1);
const getHashTag = (hash: number): number => hash >>> 24;
const getEntriesOffset = (page: Page): number => DESCRIPTORS_OFFSET + DESCRIPTOR_BYTES * getEntryCount(page);

export const getEntryCount = (page: Page): number => (readUint16(page, 0) << 16) | readUint16(page, 2);
export const getEntryBytes = (page: Page): string => page.slice(getEntriesOffset(page));

export function findEntryOffsets(page: Page, hash: number, key: string): EntryOffsets | undefined {
  const [tag, descriptorsEnd] = [getHashTag(hash), getEntriesOffset(page)];
  for (
    let descriptor = DESCRIPTORS_OFFSET, start = descriptorsEnd;
    descriptor < descriptorsEnd;
    descriptor += DESCRIPTOR_BYTES
  ) {
    const end = start + readUint16(page, descriptor + 1);
    if (page.charCodeAt(descriptor) === tag && isKeyEqual(page, start, key)) return { descriptor, start, end };
    start = end;
  }
  return undefined;
}

function isKeyEqual(page: Page, start: number, key: string): boolean {
  const length = readUint16(page, start + KEY_OFFSET - 2);
  if (length > key.length) return readKey(page, start) === key;
  // Only an ASCII key has one UTF-8 byte per character.
  for (let index = 0; index < key.length; index++) {
    const code = key.charCodeAt(index);
    if (code > 0x7f || code !== page.charCodeAt(start + KEY_OFFSET + index)) return false;
  }
  return length === key.length;
}

function readKey(page: Page, start: number): string {
  const keyStart = start + KEY_OFFSET;
  return Buffer.from(page.slice(keyStart, keyStart + readUint16(page, keyStart - 2)), 'latin1').toString();
}

/** Returns the key and the encoded bytes of each entry. */
export function unpackPage(page: Page): [key: string, bytes: string][] {
  let end = getEntriesOffset(page);
  return Array.from({ length: getEntryCount(page) }, (_, index) => {
    const start = end;
    end += readUint16(page, DESCRIPTORS_OFFSET + DESCRIPTOR_BYTES * index + 1);
    return [readKey(page, start), page.slice(start, end)];
  });
}

/** Returns `page` with `updates` applied. Their keys must be distinct. */
export function updatePage(page: Page, updates: readonly PageUpdate[]): Page {
  const replaced: EntryOffsets[] = [];
  const descriptors: string[] = [''];
  const entries: string[] = [];
  for (const { hash, key, bytes } of updates) {
    const offsets = findEntryOffsets(page, hash, key);
    if (offsets !== undefined) replaced.push(offsets);
    if (bytes === '') continue;
    descriptors.push(String.fromCharCode(getHashTag(hash), bytes.length >>> 8, bytes.length & 0xff));
    entries.push(bytes);
  }
  if (replaced.length === 0 && entries.length === 0) return page;

  const count = getEntryCount(page) + entries.length - replaced.length;
  descriptors[0] = String.fromCharCode(count >>> 24, (count >>> 16) & 0xff, (count >>> 8) & 0xff, count & 0xff);
  let [descriptorOffset, entryOffset] = [DESCRIPTORS_OFFSET, getEntriesOffset(page)];
  for (const { descriptor, start, end } of replaced.sort((a, b) => a.descriptor - b.descriptor)) {
    descriptors.push(page.slice(descriptorOffset, descriptor));
    entries.push(page.slice(entryOffset, start));
    [descriptorOffset, entryOffset] = [descriptor + DESCRIPTOR_BYTES, end];
  }
  descriptors.push(page.slice(descriptorOffset, getEntriesOffset(page)));
  entries.push(page.slice(entryOffset));
  // `join` copies its inputs, so the new page does not retain the old one through a sliced string.
  return descriptors.concat(entries).join('');
}
