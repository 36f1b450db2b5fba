/** Splits `items` into consecutive arrays of at most `chunkSize` items. */
export function splitIntoChunks<T>(items: readonly T[], chunkSize: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / chunkSize) }, (_, index) =>
    items.slice(index * chunkSize, (index + 1) * chunkSize),
  );
}
