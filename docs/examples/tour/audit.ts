import type { Client } from 'quorate';
import type { HoldRecord, WrittenRow } from './worker.ts';

/** Returns the holds that began before the previous one ended, or whose fencing token did not increase. */
export function findOverlappingHolds(holds: readonly HoldRecord[]): HoldRecord[] {
  const sorted = holds.toSorted((a, b) => a.startMs - b.startMs);
  return sorted.filter(
    (hold, index) => index > 0 && (hold.startMs < sorted[index - 1].endMs || hold.token <= sorted[index - 1].token),
  );
}

/** Returns the acknowledged writes that are missing from the server to which `client` is connected. */
export async function findLostWrites(client: Client, writes: readonly WrittenRow[]): Promise<WrittenRow[]> {
  await client.sync('/');
  const storedRows = await Promise.all(
    writes.map(({ path }) => client.get(path).then(({ data }) => data.toString(), String)),
  );
  return writes.filter(({ row }, index) => storedRows[index] !== row);
}
