import type { InvalidRequest, LoggedRequest, MultiOperation } from '../model/request.ts';

const NOT_UTF8: InvalidRequest = { op: 'invalid', code: 'BAD_ARGUMENTS', reason: 'A path is not valid UTF-8' };
const TTL_DISABLED: InvalidRequest = {
  op: 'invalid',
  code: 'UNIMPLEMENTED',
  reason: 'TTL znodes are disabled (extendedTypesEnabled is false)',
};

/** Invalid UTF-8 decodes to U+FFFD, which is illegal in a path and would triple in size when encoded for the log. */
function hasNonUtf8Path(request: LoggedRequest | MultiOperation): boolean {
  if (request.op === 'multi') return request.operations.some(hasNonUtf8Path);
  return request.op !== 'closeSession' && request.path.includes('\ufffd');
}

function hasTtl(request: LoggedRequest | MultiOperation): boolean {
  return request.op === 'create' && typeof request.lifetime === 'number';
}

/** Returns an `InvalidRequest` if the replica rejects `request` locally, without proposing it to the log. */
export function validateWrite(request: LoggedRequest, extendedTypesEnabled: boolean): InvalidRequest | undefined {
  if (hasNonUtf8Path(request)) return NOT_UTF8;
  if (extendedTypesEnabled) return undefined;
  if (request.op !== 'multi') return hasTtl(request) ? TTL_DISABLED : undefined;
  const index = request.operations.findIndex(hasTtl);
  return index < 0 ? undefined : { ...TTL_DISABLED, index };
}
