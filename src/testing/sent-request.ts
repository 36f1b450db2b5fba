import type { MultiOperation, Request } from '../model/request.ts';

/** A request that a client has sent. */
export interface SentRequest {
  /** Such as `create`, `set`, `delete`, `multi`, `get`, `exists`, `children`, `sync` or `ping`. */
  readonly op: string;
  /** The znode path. Undefined for a `multi`. */
  readonly path: string | undefined;
  /** Whether it is a read that sets a watch. */
  readonly watch: boolean;
  /** The operations of a `multi`, which is also how a guarded write is sent. Otherwise empty. */
  readonly operations: readonly SentRequest[];
  /** Whether it may change a znode. */
  readonly isWrite: boolean;
}

const WRITE_OPS: ReadonlySet<string> = new Set(['create', 'set', 'delete', 'setAcl']);
const INTERNAL_OPS: ReadonlySet<string> = new Set(['ping', 'auth', 'setWatches', 'removeWatches']);

export function describeRequest(request: Request | MultiOperation): SentRequest {
  const operations = request.op === 'multi' ? request.operations.map(describeRequest) : [];
  return {
    op: request.op,
    path: 'path' in request ? request.path : undefined,
    watch: 'watch' in request && request.watch,
    operations,
    isWrite: WRITE_OPS.has(request.op) || operations.some(({ isWrite }) => isWrite),
  };
}

/** False for the requests that a client sends internally. These include its holds' check-only multis and watches. */
export function isApplicationRequest({ op, isWrite, watch }: SentRequest): boolean {
  return op === 'multi' ? isWrite : !watch && !INTERNAL_OPS.has(op);
}
