import { createHash } from 'node:crypto';
import { getZnodeIfExists } from '../internal/znodes.ts';
import { decodeEnvelope, encodeEnvelope, isValidTimeMs } from './job-codec.ts';
import { formatTimedName } from './job-names.ts';
import type { QueueStore } from './queue-store.ts';
import type { QueueTransaction } from './queue-transaction.ts';

const BUCKET_DIGITS = 3;

/** An id may be any string, so its record's znode is named by this hash. */
function hashId(id: string): string {
  return createHash('sha256').update(id, 'utf16le').digest('hex');
}

/**
 * Records which job has reserved a deduplication id. A completed job's record also has an entry in the `expiringIds`
 * index. A multi that deletes or reuses the record deletes that entry too, so of two concurrent ones, one conflicts.
 */
export class DeduplicationRecord {
  readonly #store: QueueStore;
  readonly #idHash: string;
  readonly #bucketPath: string;
  readonly #path: string;
  #version: number | undefined;
  #jobKey: string | undefined;
  #expiresAtMs: number | undefined;
  #expiryEntryPath: string | undefined;

  private constructor(store: QueueStore, idHash: string) {
    this.#store = store;
    this.#idHash = idHash;
    this.#bucketPath = `${store.idsPath}/${idHash.slice(0, BUCKET_DIGITS)}`;
    this.#path = `${this.#bucketPath}/${idHash.slice(BUCKET_DIGITS)}`;
  }

  static async read(store: QueueStore, idHash: string, signal: AbortSignal): Promise<DeduplicationRecord> {
    const record = new DeduplicationRecord(store, idHash);
    const znode = await getZnodeIfExists(store.client, record.#path, signal);
    const { key, untilMs } = (znode && decodeEnvelope(znode.data))?.fields ?? {};
    record.#version = znode?.stat.version;
    if (typeof key === 'string') record.#jobKey = key;
    if (isValidTimeMs(untilMs)) {
      record.#expiresAtMs = untilMs;
      const { path } = store.expiringIds.locateEntry(formatTimedName(untilMs, idHash));
      if (await store.client.exists(path, { signal })) record.#expiryEntryPath = path;
    }
    return record;
  }

  /** Returns the key of the job that has the id reserved at `nowMs`, if any. */
  getOwnerKey(nowMs: number): string | undefined {
    return nowMs < (this.#expiresAtMs ?? Infinity) ? this.#jobKey : undefined;
  }

  /** Reserves the id for the job `key`. */
  reserve(transaction: QueueTransaction, key: string): void {
    const path = this.#path;
    const data = encodeEnvelope({ key });
    if (this.#expiryEntryPath !== undefined) transaction.deleteZnode(this.#expiryEntryPath);
    if (this.#version === undefined) transaction.addWrite({ op: 'create', path, data }, this.#bucketPath);
    else transaction.addWrite({ op: 'set', path, data, version: this.#version });
    this.#jobKey = key;
    this.#expiresAtMs = undefined;
  }

  /** Releases the id if the job `key` has it reserved: now, or at `untilMs` on the server's clock. */
  release(transaction: QueueTransaction, key: string, untilMs?: number): void {
    if (this.#jobKey !== key || this.#expiresAtMs !== undefined) return;
    if (untilMs === undefined) {
      transaction.deleteZnode(this.#path);
    } else {
      const data = encodeEnvelope({ key, untilMs });
      transaction.addWrite({ op: 'set', path: this.#path, data, version: this.#version });
      transaction.addToIndex(this.#store.expiringIds, formatTimedName(untilMs, this.#idHash), '');
    }
  }

  /** Deletes an expiry entry that is due, and the record too if it still belongs to that entry. */
  expire(transaction: QueueTransaction, expiryEntryPath: string): void {
    transaction.deleteZnode(expiryEntryPath);
    if (this.#expiryEntryPath === expiryEntryPath) transaction.deleteZnode(this.#path);
  }
}

/** Reads the record of each distinct id once, and returns the records in the order of `ids`. */
export async function readDeduplicationRecords(
  store: QueueStore,
  ids: readonly (string | undefined)[],
  signal: AbortSignal,
): Promise<(DeduplicationRecord | undefined)[]> {
  const distinctIds = [...new Set(ids)].filter((id) => id !== undefined);
  const records = await Promise.all(distinctIds.map((id) => DeduplicationRecord.read(store, hashId(id), signal)));
  const recordsById = new Map(distinctIds.map((id, index) => [id, records[index]]));
  return ids.map((id) => (id === undefined ? undefined : recordsById.get(id)));
}
