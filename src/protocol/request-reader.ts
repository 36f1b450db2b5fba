import type { ByteReader } from '../codec/byte-reader.ts';
import { MalformedDataError } from '../model/error-base.ts';
import { MAX_MULTI_OPERATIONS, MAX_TTL_MS } from '../model/limits.ts';
import type {
  CreateRequest,
  InvalidRequest,
  Lifetime,
  MultiOperation,
  ReadOperation,
  Request,
  SetWatchesRequest,
} from '../model/request.ts';
import type { ErrorCode } from '../model/result.ts';
import { INITIAL_STAMP, type Zxid } from '../model/zxid.ts';
import { CreateFlags, Opcode, WATCHER_TYPES } from './opcodes.ts';
import { readAcl, readMultiHeader, readString, readZxid } from './records.ts';

function createInvalidRequest(code: ErrorCode, reason: string): InvalidRequest {
  return { op: 'invalid', code, reason };
}

/**
 * The inverse of `writeRequest`. Malformed input gives an `InvalidRequest`, never an exception.
 *
 * Log entries are decoded by this function too, so a change to how a write is decoded changes how stored logs replay.
 */
export function readRequest(reader: ByteReader): Request | InvalidRequest {
  try {
    return readBody(reader, reader.readInt32());
  } catch (error) {
    if (error instanceof MalformedDataError) return createInvalidRequest('MARSHALLING_ERROR', error.message);
    throw error;
  }
}

function readBody(reader: ByteReader, opcode: number): Request | InvalidRequest {
  switch (opcode) {
    case Opcode.getData:
      return { op: 'get', path: reader.readString(), watch: reader.readBool() };
    case Opcode.exists:
      return { op: 'exists', path: reader.readString(), watch: reader.readBool() };
    case Opcode.getChildren:
    case Opcode.getChildren2:
      return {
        op: 'children',
        path: reader.readString(),
        watch: reader.readBool(),
        withStat: opcode === Opcode.getChildren2,
      };
    case Opcode.getAcl:
      return { op: 'getAcl', path: reader.readString() };
    case Opcode.setAcl:
      return { op: 'setAcl', path: reader.readString(), acl: readAcl(reader), version: reader.readInt32() };
    case Opcode.multi:
      return readMulti(reader, 'multi', readMultiOperation);
    case Opcode.multiRead:
      return readMulti(reader, 'multiRead', readMultiReadOperation);
    case Opcode.readChanges:
      return { op: 'readChanges', path: reader.readString(), since: readZxid(reader) ?? INITIAL_STAMP };
    case Opcode.getEphemerals:
      return { op: 'ephemerals', path: reader.readString() };
    case Opcode.getAllChildrenNumber:
      return { op: 'countDescendants', path: reader.readString() };
    case Opcode.whoAmI:
      return { op: 'whoAmI' };
    case Opcode.sasl:
      return { op: 'sasl' };
    case Opcode.reconfig:
      return {
        op: 'reconfig',
        joining: reader.readString(),
        leaving: reader.readString(),
        newMembers: reader.readString(),
        fromVersion: reader.readInt64(),
      };
    case Opcode.sync:
      return { op: 'sync', path: reader.readString() };
    case Opcode.ping:
      return { op: 'ping' };
    case Opcode.closeSession:
      return { op: 'closeSession' };
    case Opcode.auth:
      reader.readInt32();
      return { op: 'auth', scheme: reader.readString(), credentials: reader.readByteString() ?? '' };
    case Opcode.addWatch:
      return { op: 'addWatch', path: reader.readString(), recursive: readWatchEnum(reader, [false, true], 0) };
    case Opcode.removeWatches:
      return { op: 'removeWatches', path: reader.readString(), kind: readWatchEnum(reader, WATCHER_TYPES, 1) };
    case Opcode.checkWatches:
      return { op: 'checkWatches', path: reader.readString(), kind: readWatchEnum(reader, WATCHER_TYPES, 1) };
    case Opcode.setWatches:
    case Opcode.setWatches2:
      return readSetWatches(reader, opcode === Opcode.setWatches2);
    default: {
      const operation = readOperation(reader, opcode, false);
      if (operation !== undefined && operation.op !== 'check' && operation.op !== 'checkCzxid') return operation;
      const reason = operation ? 'A check operation is valid only inside a multi' : `Opcode ${opcode} is not supported`;
      return { op: 'invalid', code: 'UNIMPLEMENTED', reason, closesConnection: true };
    }
  }
}

function readOperation(
  reader: ByteReader,
  opcode: number,
  inMulti: boolean,
): MultiOperation | InvalidRequest | undefined {
  switch (opcode) {
    case Opcode.setData:
      return { op: 'set', path: reader.readString(), data: reader.readByteString(), version: reader.readInt32() };
    case Opcode.create:
    case Opcode.create2:
    case Opcode.createContainer:
    case Opcode.createTtl:
      return readCreate(reader, opcode, inMulti);
    case Opcode.delete:
      return { op: 'delete', path: reader.readString(), version: reader.readInt32() };
    case Opcode.check:
      return { op: 'check', path: reader.readString(), version: reader.readInt32() };
    case Opcode.checkCzxid:
      return { op: 'checkCzxid', path: reader.readString(), czxid: readCzxid(reader) };
    default:
      return undefined;
  }
}

function readCzxid(reader: ByteReader): Zxid {
  const czxid = readZxid(reader);
  if (czxid === undefined) throw new MalformedDataError('The czxid of a checkCzxid operation is negative');
  return czxid;
}

function readCreate(reader: ByteReader, opcode: number, inMulti: boolean): CreateRequest | InvalidRequest {
  const path = reader.readString();
  const data = reader.readByteString();
  const acl = readAcl(reader);
  const flags = reader.readInt32();
  const ttlMs = opcode === Opcode.createTtl ? reader.readSafeInt64() : 0;
  if (flags < 0 || flags > CreateFlags.sequentialTtl) {
    return createInvalidRequest(
      inMulti ? 'MARSHALLING_ERROR' : 'BAD_ARGUMENTS',
      `Create flags ${flags} are not supported`,
    );
  }
  if (opcode === Opcode.createTtl && flags < CreateFlags.ttl && !inMulti) {
    return createInvalidRequest('BAD_ARGUMENTS', `Create flags ${flags} are not valid for createTTL`);
  }
  // As in ZooKeeper, the flags select a container inside a multi, and the opcode does outside.
  const isContainer = inMulti ? flags === CreateFlags.container : opcode === Opcode.createContainer;
  let lifetime: Lifetime = isContainer ? 'container' : flags & CreateFlags.ephemeral ? 'ephemeral' : 'persistent';
  // An out-of-range TTL may not round-trip through the log, so it becomes 0, which the tree rejects in request order.
  if (flags >= CreateFlags.ttl) lifetime = ttlMs > 0 && ttlMs <= MAX_TTL_MS ? ttlMs : 0;
  const sequential = (flags & CreateFlags.sequential) !== 0;
  return { op: 'create', path, data, acl, lifetime, sequential, withStat: isContainer || opcode !== Opcode.create };
}

function readMultiOperation(reader: ByteReader, opcode: number): MultiOperation | InvalidRequest {
  return (
    readOperation(reader, opcode, true) ??
    createInvalidRequest('MARSHALLING_ERROR', `Opcode ${opcode} is not valid inside a multi`)
  );
}

function readMultiReadOperation(reader: ByteReader, opcode: number): ReadOperation | InvalidRequest {
  if (opcode === Opcode.getData || opcode === Opcode.getChildren) return readBody(reader, opcode) as ReadOperation;
  return createInvalidRequest('MARSHALLING_ERROR', `Opcode ${opcode} is not valid inside a multiRead`);
}

function readMulti<Op extends string, Operation extends MultiOperation | ReadOperation>(
  reader: ByteReader,
  op: Op,
  readEntry: (reader: ByteReader, opcode: number) => Operation | InvalidRequest,
): { op: Op; operations: Operation[] } | InvalidRequest {
  const operations: Operation[] = [];
  for (let opcode = readMultiHeader(reader); opcode !== undefined; opcode = readMultiHeader(reader)) {
    const operation = readEntry(reader, opcode);
    if (operation.op === 'invalid') return operation;
    if (operations.push(operation) > MAX_MULTI_OPERATIONS) {
      return createInvalidRequest('BAD_ARGUMENTS', `A ${op} may contain at most ${MAX_MULTI_OPERATIONS} operations`);
    }
  }
  return { op, operations };
}

function readSetWatches(reader: ByteReader, withPersistent: boolean): SetWatchesRequest {
  return {
    op: 'setWatches',
    since: readZxid(reader) ?? INITIAL_STAMP,
    data: reader.readList(readString),
    absent: reader.readList(readString),
    children: reader.readList(readString),
    persistent: withPersistent ? reader.readList(readString) : [],
    recursive: withPersistent ? reader.readList(readString) : [],
  };
}

function readWatchEnum<T>(reader: ByteReader, values: readonly T[], firstNumber: number): T {
  const number = reader.readInt32();
  const value = values[number - firstNumber];
  if (value === undefined) throw new MalformedDataError(`Unknown watcher type or mode ${number}`);
  return value;
}
