import { ByteWriter } from '../codec/byte-writer.ts';
import { RequestTooLargeError } from '../model/errors.ts';
import { MAX_MULTI_OPERATIONS, MAX_REQUEST_BYTES } from '../model/limits.ts';
import type { MultiOperation, Request } from '../model/request.ts';
import { writeRequest } from '../protocol/request-writer.ts';

const XID_BYTES = 4;
// An upper bound on the fixed-size fields of any request or ACL entry.
const MAX_FIXED_BYTES = 40;
const MAX_UTF8_BYTES_PER_UNIT = 3;

export function createTooLargeError(subject: string, sizeBytes: number, path?: string): RequestTooLargeError {
  return new RequestTooLargeError(
    `${subject} is ${sizeBytes} bytes, but the limit for a whole request is ${MAX_REQUEST_BYTES}. Split it, or store it elsewhere.`,
    { path },
  );
}

function getSizeUpperBound(request: Request | MultiOperation): number {
  if (request.op === 'multi' || request.op === 'multiRead')
    return request.operations.reduce((sum: number, operation) => sum + getSizeUpperBound(operation), MAX_FIXED_BYTES);
  // Rare enough to be encoded and measured exactly.
  if (request.op === 'reconfig') return Infinity;
  let sizeBytes = MAX_FIXED_BYTES + ('path' in request ? request.path.length * MAX_UTF8_BYTES_PER_UNIT : 0);
  if (request.op === 'set' || request.op === 'create') sizeBytes += request.data?.length ?? 0;
  if (request.op === 'create' || request.op === 'setAcl') {
    for (const { scheme, id } of request.acl)
      sizeBytes += MAX_FIXED_BYTES + (scheme.length + id.length) * MAX_UTF8_BYTES_PER_UNIT;
  }
  return sizeBytes;
}

/**
 * Returns the approximate encoded size of `request`. Throws if it exceeds a server's limits, because the server would
 * close the connection, which would fail other requests too.
 */
export function estimateRequestBytes(request: Request, path: string | undefined): number {
  if ((request.op === 'multi' || request.op === 'multiRead') && request.operations.length > MAX_MULTI_OPERATIONS) {
    throw new RequestTooLargeError(
      `A ${request.op} may have at most ${MAX_MULTI_OPERATIONS} operations, got ${request.operations.length}. Split it.`,
    );
  }
  const upperBound = getSizeUpperBound(request);
  if (upperBound <= MAX_REQUEST_BYTES) return upperBound;
  const writer = new ByteWriter();
  writeRequest(writer, request);
  const sizeBytes = XID_BYTES + writer.length;
  if (sizeBytes > MAX_REQUEST_BYTES) throw createTooLargeError(`The ${request.op} request`, sizeBytes, path);
  return sizeBytes;
}
