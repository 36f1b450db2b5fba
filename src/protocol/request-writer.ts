import type { ByteWriter } from '../codec/byte-writer.ts';
import type { CreateRequest, MultiOperation, Request, SetWatchesRequest } from '../model/request.ts';
import { CreateFlags, Opcode, WATCHER_TYPES } from './opcodes.ts';
import { writeAcl, writeMultiEnd, writeMultiHeader, writeString, writeZxid } from './records.ts';

function needsSetWatches2(request: SetWatchesRequest): boolean {
  return request.persistent.length + request.recursive.length > 0;
}

export function getOpcode(request: Request | MultiOperation): number {
  switch (request.op) {
    case 'set':
      return Opcode.setData;
    case 'get':
      return Opcode.getData;
    case 'create':
      if (request.lifetime === 'container') return Opcode.createContainer;
      if (typeof request.lifetime === 'number') return Opcode.createTtl;
      return request.withStat ? Opcode.create2 : Opcode.create;
    case 'children':
      return request.withStat ? Opcode.getChildren2 : Opcode.getChildren;
    case 'setWatches':
      return needsSetWatches2(request) ? Opcode.setWatches2 : Opcode.setWatches;
    case 'ephemerals':
      return Opcode.getEphemerals;
    case 'countDescendants':
      return Opcode.getAllChildrenNumber;
    default:
      return Opcode[request.op];
  }
}

/**
 * Writes a request's opcode and body: the whole frame except the length and the xid.
 *
 * Log entries reuse this encoding (src/replica/log-entry.ts), so for writes it is also a stored format, which the
 * fixtures in test/fixtures/stored guard.
 */
export function writeRequest(writer: ByteWriter, request: Request): void {
  writer.writeInt32(getOpcode(request));
  writeBody(writer, request);
}

function writeBody(writer: ByteWriter, request: Request | MultiOperation): void {
  if ('path' in request) writer.writeString(request.path);
  switch (request.op) {
    case 'set':
      writer.writeByteString(request.data);
      return writer.writeInt32(request.version);
    case 'create':
      writer.writeByteString(request.data);
      writeAcl(writer, request.acl);
      writer.writeInt32(getCreateFlags(request));
      if (typeof request.lifetime === 'number') writer.writeSafeInt64(request.lifetime);
      return;
    case 'delete':
    case 'check':
      return writer.writeInt32(request.version);
    case 'checkCzxid':
      return writeZxid(writer, request.czxid);
    case 'readChanges':
      return writeZxid(writer, request.since);
    case 'get':
    case 'exists':
    case 'children':
      return writer.writeBool(request.watch);
    case 'setAcl':
      writeAcl(writer, request.acl);
      return writer.writeInt32(request.version);
    case 'multi':
    case 'multiRead':
      for (const operation of request.operations) {
        writer.writeInt32(getOpcode(operation));
        writeMultiHeader(writer, -1);
        writeBody(writer, operation);
      }
      return writeMultiEnd(writer);
    case 'auth':
      writer.writeInt32(0);
      writer.writeString(request.scheme);
      return writer.writeByteString(request.credentials);
    case 'addWatch':
      return writer.writeInt32(request.recursive ? 1 : 0);
    case 'removeWatches':
    case 'checkWatches':
      return writer.writeInt32(WATCHER_TYPES.indexOf(request.kind) + 1);
    case 'setWatches':
      return writeSetWatches(writer, request);
    case 'reconfig':
      for (const list of [request.joining, request.leaving, request.newMembers]) {
        if (list === '') writer.writeByteString(null);
        else writer.writeString(list);
      }
      return writer.writeInt64(request.fromVersion);
    case 'sasl':
      return writer.writeByteString('');
    case 'getAcl':
    case 'ephemerals':
    case 'countDescendants':
    case 'whoAmI':
    case 'sync':
    case 'ping':
    case 'closeSession':
      return;
  }
}

function getCreateFlags({ lifetime, sequential }: CreateRequest): number {
  if (lifetime === 'container' && !sequential) return CreateFlags.container;
  if (typeof lifetime === 'number') return sequential ? CreateFlags.sequentialTtl : CreateFlags.ttl;
  return (lifetime === 'ephemeral' ? CreateFlags.ephemeral : 0) | (sequential ? CreateFlags.sequential : 0);
}

function writeSetWatches(writer: ByteWriter, request: SetWatchesRequest): void {
  writeZxid(writer, request.since);
  const lists = [request.data, request.absent, request.children];
  if (needsSetWatches2(request)) lists.push(request.persistent, request.recursive);
  for (const paths of lists) writer.writeList(paths, writeString);
}
