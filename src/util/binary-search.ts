/**
 * Returns the index of the first item for which `isBefore` is false, or `items.length` if there is none. It uses
 * binary search, so all items for which `isBefore` is true must come first.
 */
export function findPartitionPoint<T>(
  items: { readonly length: number; at(index: number): T | undefined },
  isBefore: (item: T) => boolean,
): number {
  let low = 0;
  for (let high = items.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (isBefore(items.at(middle) as T)) low = middle + 1;
    else high = middle;
  }
  return low;
}
