import { NoAuthError, NoNodeError, RefusalError, type Client } from 'quorate';
import { ignoreErrors } from '../internal/errors.ts';

const HEX_DIGITS = /^[\da-f]+$/;

/** A znode in a {@link BucketIndex}. */
export interface IndexEntry {
  /** The entry's full name: the names of its buckets and of its own znode, concatenated. */
  readonly name: string;
  readonly path: string;
}

/** Restricts a scan. */
export interface ScanFilter {
  /** An exclusive lower bound of names. Earlier buckets aren't listed. */
  readonly after?: string | undefined;
  /** An exclusive upper bound of names. It is compared only with buckets, so it must end at a bucket boundary. */
  readonly before?: string | undefined;
  readonly accept?: ((entry: IndexEntry) => boolean) | undefined;
}

/**
 * A sorted set of znodes, stored as a trie. The leading hex digits of an entry's name select its nested bucket znodes.
 * So each listing is short, and the cost of finding the first entries doesn't depend on how many follow.
 */
export class BucketIndex {
  readonly rootPath: string;
  readonly #client: Client;
  readonly #bucketWidths: readonly number[];
  readonly #validName: RegExp;
  /** The buckets in which the last scan ended. The next scan lists them in parallel, not one level per round trip. */
  #lastScanBucketPaths: readonly string[] = [];
  /** The jobs of one batch share their buckets, so the bucket paths are built and hashed only once. */
  #lastLocation:
    { readonly namePrefix: string; readonly pathPrefix: string; readonly bucketPaths: readonly string[] } | undefined;

  /** `bucketWidths` is the number of digits in a bucket's name, for each level. */
  constructor(client: Client, rootPath: string, bucketWidths: readonly number[], namePattern: string) {
    this.#client = client;
    this.rootPath = rootPath;
    this.#bucketWidths = bucketWidths;
    this.#validName = new RegExp(`^${namePattern}$`);
  }

  /** Returns the path of the entry `name`, and the paths of its buckets, outermost first. */
  locateEntry(name: string): { path: string; bucketPaths: readonly string[] } {
    if (this.#lastLocation === undefined || !name.startsWith(this.#lastLocation.namePrefix)) {
      let path = this.rootPath;
      let offset = 0;
      const bucketPaths = this.#bucketWidths.map((width) => (path += `/${name.slice(offset, (offset += width))}`));
      this.#lastLocation = { namePrefix: name.slice(0, offset), pathPrefix: `${path}/`, bucketPaths };
    }
    const { namePrefix, pathPrefix, bucketPaths } = this.#lastLocation;
    return { path: pathPrefix + name.slice(namePrefix.length), bucketPaths };
  }

  /** Returns the first `limit` entries, and deletes the empty buckets that it visits. Ignores unrecognized znodes. */
  async scan(limit: number, signal: AbortSignal, filter: ScanFilter = {}): Promise<IndexEntry[]> {
    const { after = '', before = '~', accept } = filter;
    const entries: IndexEntry[] = [];
    const emptyBucketPaths: string[] = [];
    const listBucket = this.#createBucketLister(signal);
    /** Returns whether the bucket is empty, or contains only empty buckets. */
    const visitBucket = async (bucketPath: string, prefix: string, level: number): Promise<boolean> => {
      const children = await listBucket(bucketPath);
      if (children === undefined) return false;
      const width = this.#bucketWidths[level];
      const lowerBound = after.slice(0, width === undefined ? undefined : prefix.length + width);
      let emptyChildCount = 0;
      if (width === undefined) {
        for (const child of children) {
          if (entries.length === limit) break;
          const entry = { name: prefix + child, path: `${bucketPath}/${child}` };
          const isValid = entry.name > lowerBound && this.#validName.test(entry.name);
          if (isValid && (accept?.(entry) ?? true)) entries.push(entry);
        }
      } else {
        const isInRange = (child: string): boolean => prefix + child >= lowerBound && prefix + child < before;
        const subBuckets = children.filter(
          (child) => child.length === width && HEX_DIGITS.test(child) && isInRange(child),
        );
        let listedCount = 0;
        for (const [index, child] of subBuckets.entries()) {
          if (entries.length === limit) break;
          // A bucket may contain one entry or hundreds, so the read-ahead grows with the number of buckets visited.
          const readAheadEnd = Math.min(subBuckets.length, index + Math.min(1 + 3 * index, limit - entries.length));
          for (; listedCount < readAheadEnd; listedCount++) {
            void listBucket(`${bucketPath}/${subBuckets[listedCount] as string}`);
          }
          if (await visitBucket(`${bucketPath}/${child}`, prefix + child, level + 1)) emptyChildCount++;
        }
      }
      const isEmpty = emptyChildCount === children.length;
      if (isEmpty && level > 0) emptyBucketPaths.push(bucketPath);
      return isEmpty;
    };
    for (const bucketPath of [this.rootPath, ...this.#lastScanBucketPaths]) void listBucket(bucketPath);
    await visitBucket(this.rootPath, '', 0);
    const lastEntry = entries.at(-1);
    this.#lastScanBucketPaths = lastEntry === undefined ? [] : this.locateEntry(lastEntry.name).bucketPaths;
    // The delete fails harmlessly if the bucket has been refilled or deleted meanwhile.
    const deletions = emptyBucketPaths.map((path) =>
      this.#client.delete(path, { signal }).catch(ignoreErrors(RefusalError)),
    );
    // If the index is empty, there may be no later scan to retry a failed delete, so the failure must propagate.
    if (lastEntry === undefined) await Promise.all(deletions);
    else void Promise.allSettled(deletions);
    return entries;
  }

  /** Returns a memoized `children`. It yields `[]` for a missing bucket, and undefined for one without read permission. */
  #createBucketLister(signal: AbortSignal): (bucketPath: string) => Promise<string[] | undefined> {
    const listings = new Map<string, Promise<string[] | undefined>>();
    const requestListing = (bucketPath: string): Promise<string[] | undefined> => {
      const listing = this.#client.children(bucketPath, { signal }).catch((error: unknown) => {
        if (error instanceof NoNodeError) return [];
        if (error instanceof NoAuthError && bucketPath !== this.rootPath) return undefined;
        throw error;
      });
      // Prevents an unhandled rejection if the scan ends without awaiting this read-ahead.
      listing.catch(() => undefined);
      return listing;
    };
    return (bucketPath) => listings.getOrInsertComputed(bucketPath, requestListing);
  }
}
