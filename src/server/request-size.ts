import { OPEN_ACL } from '../model/acl.ts';
import { ROOT_PATH } from '../model/path.ts';
import type { InvalidRequest, Request } from '../model/request.ts';
import type { SessionId } from '../model/stat.ts';
import type { StringSet } from '../collections/string-set.ts';
import type { Tree } from '../tree/tree.ts';

const REQUEST_OVERHEAD_BYTES = 500;
const LIST_EXPANSION_FACTOR = 8;
const LISTED_NAME_OVERHEAD_BYTES = 12;
/** A shorter listing is small whatever its names. */
const MIN_ESTIMATED_NAMES = 8;

/**
 * Estimates the memory that a request and its reply use until the reply is sent. A list of small items expands when
 * decoded. A znode's data is not counted, because the reply shares it with the tree.
 */
export function estimateRequestBytes(
  request: Request | InvalidRequest,
  frameBytes: number,
  tree: Tree,
  sessionId: SessionId,
): number {
  const baseBytes = REQUEST_OVERHEAD_BYTES + frameBytes;
  switch (request.op) {
    case 'children':
      return baseBytes + estimateChildrenBytes(tree, request.path);
    case 'ephemerals':
      return baseBytes + estimateListingBytes(tree.ephemerals.get(sessionId));
    case 'multiRead':
      return request.operations.reduce(
        (sum, { op, path }) =>
          sum + REQUEST_OVERHEAD_BYTES + (op === 'children' ? estimateChildrenBytes(tree, path) : 0),
        baseBytes,
      );
    default: {
      const hasList =
        request.op === 'multi' || request.op === 'setWatches' || ('acl' in request && request.acl !== OPEN_ACL);
      return hasList ? REQUEST_OVERHEAD_BYTES + LIST_EXPANSION_FACTOR * frameBytes : baseBytes;
    }
  }
}

function estimateChildrenBytes(tree: Tree, path: string): number {
  return estimateListingBytes(tree.nodes.get(path || ROOT_PATH)?.children);
}

/** Extrapolates from one name. */
function estimateListingBytes(names: StringSet | undefined): number {
  if (names === undefined || names.size < MIN_ESTIMATED_NAMES) return 0;
  const [sampleName = ''] = names;
  return names.size * (LISTED_NAME_OVERHEAD_BYTES + sampleName.length);
}
