import type { ByteReader } from '../codec/byte-reader.ts';
import type { ByteWriter } from '../codec/byte-writer.ts';
import { MalformedDataError } from '../model/error-base.ts';
import type { InvalidRequest, MultiOperation, ReadOperation, Request } from '../model/request.ts';
import {
  DONE,
  createErrorResult,
  ERROR_CODE_NUMBERS,
  type OperationResult,
  type ReadResult,
  type ErrorCode,
  type Result,
} from '../model/result.ts';
import type { Stat, StatSource } from '../model/stat.ts';
import type { ChangeType, WatchEvent } from '../model/watch.ts';
import type { Zxid } from '../model/zxid.ts';
import { invariant } from '../util/invariant.ts';
import { Opcode, Xid } from './opcodes.ts';
import {
  readAcl,
  readMultiHeader,
  readStat,
  readString,
  readZxid,
  writeAcl,
  writeIdentity,
  writeMultiEnd,
  writeMultiHeader,
  writeStat,
  writeString,
  writeZxid,
} from './records.ts';
import { getOpcode } from './request-writer.ts';

const OK = 0;
const STATE_CONNECTED = 3;

/** The protocol value of each event type is its index plus 1. */
const CHANGE_TYPES: readonly ChangeType[] = ['created', 'deleted', 'dataChanged', 'childrenChanged'];

const ERROR_CODES_BY_NUMBER = new Map<number, ErrorCode>(
  Object.entries(ERROR_CODE_NUMBERS).map(([code, number]) => [number, code as ErrorCode]),
);

function getErrorCode(error: number): ErrorCode {
  return ERROR_CODES_BY_NUMBER.get(error) ?? 'SYSTEM_ERROR';
}

/** The header of every server frame after the handshake. */
export interface ReplyHeader {
  readonly xid: number;
  readonly zxid: Zxid | undefined;
  readonly error: number;
}

function writeHeader(writer: ByteWriter, xid: number, zxid: Zxid | undefined, error: number): void {
  writer.writeInt32(xid);
  writeZxid(writer, zxid);
  writer.writeInt32(error);
}

export function readReplyHeader(reader: ByteReader): ReplyHeader {
  return { xid: reader.readInt32(), zxid: readZxid(reader), error: reader.readInt32() };
}

/** Writes an event's header and body. */
export function writeEvent(writer: ByteWriter, event: WatchEvent, zxid: Zxid | undefined): void {
  writeHeader(writer, Xid.event, zxid, OK);
  writer.writeInt32(CHANGE_TYPES.indexOf(event.type) + 1);
  writer.writeInt32(STATE_CONNECTED);
  writer.writeString(event.path);
}

/** Reads an event's body. */
export function readEvent(reader: ByteReader): WatchEvent {
  const typeNumber = reader.readInt32();
  const type = CHANGE_TYPES[typeNumber - 1];
  if (type === undefined) throw new MalformedDataError(`Unknown watch event type ${typeNumber}`);
  reader.readInt32();
  return { type, path: reader.readString() };
}

/** Writes a reply's header and body. */
export function writeReply(
  writer: ByteWriter,
  xid: number,
  zxid: Zxid | undefined,
  request: Request | InvalidRequest,
  result: Result<StatSource>,
): void {
  writeHeader(writer, xid, zxid, result.kind === 'error' ? ERROR_CODE_NUMBERS[result.code] : OK);
  writeBody(writer, request, result);
}

function writeBody(
  writer: ByteWriter,
  request: Request | InvalidRequest | MultiOperation,
  result: Result<StatSource>,
): void {
  switch (result.kind) {
    case 'data':
      writer.writeByteString(result.data);
      break;
    case 'stat':
      break;
    case 'created':
      writer.writeString(result.path);
      break;
    case 'children':
      writer.writeList(result.names(), writeString);
      break;
    case 'acl':
      writeAcl(writer, result.acl);
      break;
    case 'done':
      if (request.op === 'sync') writer.writeString(request.path);
      if (request.op === 'addWatch') writer.writeInt32(OK);
      if (request.op === 'sasl') writer.writeByteString(null);
      return;
    case 'count':
      return writer.writeInt32(result.count);
    case 'principals':
      return writer.writeList(result.principals, (_, { scheme, user }) => writeIdentity(writer, { scheme, id: user }));
    case 'multiRead':
      invariant(request.op === 'multiRead', 'a multiRead result belongs to a multiRead request');
      return writeMultiRead(writer, request.operations, result.results);
    case 'changes':
      writer.writeList(result.paths, writeString);
      return writeMultiRead(
        writer,
        result.paths.map((path) => ({ op: 'get', path, watch: false })),
        result.results,
      );
    case 'multi':
    case 'multiError':
      invariant(request.op === 'multi', 'a multi result belongs to a multi request');
      return writeMulti(writer, request.operations, result);
    case 'error':
      return;
  }
  if (result.stat !== undefined) writeStat(writer, result.stat);
}

function writeMulti(
  writer: ByteWriter,
  operations: readonly MultiOperation[],
  result: Extract<Result<StatSource>, { kind: 'multi' | 'multiError' }>,
): void {
  operations.forEach((operation, index) => {
    if (result.kind === 'multi') {
      const opcode = getOpcode(operation);
      // The Java client rejects these two opcodes in a multi result.
      writer.writeInt32(opcode === Opcode.createContainer || opcode === Opcode.createTtl ? Opcode.create2 : opcode);
      writeMultiHeader(writer, OK);
      writeBody(writer, operation, result.results[index] as OperationResult<StatSource>);
    } else {
      const code = index === result.index ? result.code : 'RUNTIME_INCONSISTENCY';
      writeErrorEntry(writer, index < result.index ? OK : ERROR_CODE_NUMBERS[code]);
    }
  });
  writeMultiEnd(writer);
}

function writeMultiRead(
  writer: ByteWriter,
  operations: readonly ReadOperation[],
  results: readonly ReadResult<StatSource>[],
): void {
  operations.forEach((operation, index) => {
    const result = results[index] as ReadResult<StatSource>;
    if (result.kind === 'error') return writeErrorEntry(writer, ERROR_CODE_NUMBERS[result.code]);
    writer.writeInt32(getOpcode(operation));
    writeMultiHeader(writer, OK);
    writeBody(writer, operation, result);
  });
  writeMultiEnd(writer);
}

function writeErrorEntry(writer: ByteWriter, error: number): void {
  writer.writeInt32(Opcode.error);
  writeMultiHeader(writer, error);
  writer.writeInt32(error);
}

/** Reads the body of the reply to `request`. */
export function readResult(reader: ByteReader, { error }: ReplyHeader, request: Request): Result<Stat> {
  if (error !== OK) return createErrorResult(getErrorCode(error));
  switch (request.op) {
    case 'get':
    case 'reconfig':
      return readData(reader);
    case 'exists':
    case 'setAcl':
      return { kind: 'stat', stat: readStat(reader) };
    case 'children':
      return readNames(reader, request.withStat);
    case 'ephemerals':
      return readNames(reader, false);
    case 'countDescendants':
      return { kind: 'count', count: reader.readInt32() };
    case 'whoAmI':
      return {
        kind: 'principals',
        principals: reader.readList(() => ({ scheme: reader.readString(), user: reader.readString() })),
      };
    case 'multiRead':
      return { kind: 'multiRead', results: readMultiRead(reader) };
    case 'readChanges':
      return readChanges(reader);
    case 'getAcl':
      return { kind: 'acl', acl: readAcl(reader), stat: readStat(reader) };
    case 'multi':
      return readMulti(reader);
    default:
      return readOperationResult(reader, getOpcode(request));
  }
}

function readData(reader: ByteReader): ReadResult<Stat> {
  return { kind: 'data', data: reader.readByteString(), stat: readStat(reader) };
}

function readNames(reader: ByteReader, withStat: boolean): ReadResult<Stat> {
  const names = reader.readList(readString);
  return { kind: 'children', names: () => names, stat: withStat ? readStat(reader) : undefined };
}

function readMultiRead(reader: ByteReader): ReadResult<Stat>[] {
  const results: ReadResult<Stat>[] = [];
  for (let opcode = readMultiHeader(reader); opcode !== undefined; opcode = readMultiHeader(reader)) {
    if (opcode === Opcode.error) results.push(createErrorResult(getErrorCode(reader.readInt32())));
    else results.push(opcode === Opcode.getData ? readData(reader) : readNames(reader, false));
  }
  return results;
}

function readChanges(reader: ByteReader): Result<Stat> {
  const paths = reader.readList(readString);
  const results = readMultiRead(reader);
  if (results.length !== paths.length) {
    throw new MalformedDataError(`A readChanges reply has ${paths.length} paths, but ${results.length} results`);
  }
  return { kind: 'changes', paths, results };
}

function readOperationResult(reader: ByteReader, opcode: number): OperationResult<Stat> {
  switch (opcode) {
    case Opcode.setData:
      return { kind: 'stat', stat: readStat(reader) };
    case Opcode.create:
      return { kind: 'created', path: reader.readString(), stat: undefined };
    case Opcode.create2:
    case Opcode.createContainer:
    case Opcode.createTtl:
      return { kind: 'created', path: reader.readString(), stat: readStat(reader) };
    default:
      return DONE;
  }
}

function readMulti(reader: ByteReader): Result<Stat> {
  const results: OperationResult<Stat>[] = [];
  for (let opcode = readMultiHeader(reader); opcode !== undefined; opcode = readMultiHeader(reader)) {
    const error = opcode === Opcode.error ? reader.readInt32() : OK;
    if (error !== OK) return { kind: 'multiError', index: results.length, code: getErrorCode(error) };
    results.push(readOperationResult(reader, opcode));
  }
  return { kind: 'multi', results };
}
