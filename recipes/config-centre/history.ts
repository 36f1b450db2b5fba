import { BadArgumentsError, NoNodeError, type Client } from 'quorate';
import { getChildrenOrEmpty, getZnodeIfExists } from '../internal/znodes.ts';
import type { Release } from './types.ts';
import { decodeFields, getReleasePath, getReleasesPath, isReleaseNumber } from './znode-format.ts';

/** A history record. Its random `id` lets the publisher recognize it after a lost reply. */
export interface StoredRelease {
  readonly id: unknown;
  readonly release: Release;
}

/** Returns the numbers of the retained releases, newest first. */
export async function listReleaseNumbers(client: Client, path: string, signal: AbortSignal): Promise<number[]> {
  const names = await getChildrenOrEmpty(client, getReleasesPath(path), signal);
  const numbers = names.filter((name) => /^[1-9]\d{0,14}$/.test(name)).map(Number);
  return numbers.sort((a, b) => b - a);
}

export async function findRelease(
  client: Client,
  path: string,
  number: number,
  signal: AbortSignal,
): Promise<StoredRelease | undefined> {
  const releasePath = getReleasePath(path, number);
  const znode = await getZnodeIfExists(client, releasePath, signal);
  if (znode === undefined) return undefined;
  const { id, kind, value, source, labels, author, note } = decodeFields(releasePath, znode.data.toString());
  return {
    id,
    release: { number, kind, value, source, labels, author, note, releasedAtMs: znode.stat.ctime } as Release,
  };
}

/** Like {@link findRelease}, but validates `number` and throws a `NoNodeError` if the release is missing. */
export async function readRelease(client: Client, path: string, number: number, signal: AbortSignal): Promise<Release> {
  if (!isReleaseNumber(number)) {
    throw new BadArgumentsError('A release number must be a non-negative integer.', { path });
  }
  const stored = await findRelease(client, path, number, signal);
  if (stored) return stored.release;
  throw new NoNodeError(`Release ${number} of ${path} does not exist, or was trimmed from the history.`, { path });
}

export async function readHistory(client: Client, path: string, signal: AbortSignal): Promise<Release[]> {
  const numbers = await listReleaseNumbers(client, path, signal);
  const records = await Promise.all(numbers.map((number) => findRelease(client, path, number, signal)));
  return records.flatMap((stored) => stored?.release ?? []);
}
