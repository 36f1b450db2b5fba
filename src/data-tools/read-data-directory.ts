import { formatZxid } from '../model/zxid.ts';
import {
  type OfflineDirectory,
  type ReadResult,
  type ServerInfo,
  type UnconfirmedPolicy,
} from '../../adapters/zab/offline.ts';
import type { Tree } from '../tree/tree.ts';
import { computeDataId } from './data-id.ts';
import { TreeSink } from './tree-sink.ts';

export interface DirectoryContent extends ReadResult {
  /** The id that a backup of this content has. */
  readonly id: string;
  readonly tree: Tree;
}

/** Rebuilds the tree from a data directory. Throws a `MalformedDataError` if corruption prevents that. */
export async function readDataDirectory(
  directory: OfflineDirectory,
  policy: UnconfirmedPolicy,
): Promise<DirectoryContent> {
  const sink = new TreeSink();
  const result = await directory.read(sink, policy);
  return { ...result, id: getDataId(directory.server, result), tree: sink.tree };
}

/** A seeded directory keeps the id of its seed until its first write. */
function getDataId({ origin, ensembleId = '' }: ServerInfo, { applied }: ReadResult): string {
  if (origin && applied.counter === 0) return origin.id;
  return computeDataId(ensembleId, formatZxid(applied), applied.hash);
}
