import { ByteReader } from '../codec/byte-reader.ts';
import type { ByteWriter } from '../codec/byte-writer.ts';
import type { Identity } from '../model/acl.ts';
import { MalformedDataError } from '../model/error-base.ts';
import { findCzxidCheck, isLoggedRequest } from '../model/request.ts';
import { INITIAL_STAMP } from '../model/zxid.ts';
import { readIdentity, readString, readZxid, writeIdentity, writeString, writeZxid } from '../protocol/records.ts';
import { readRequest } from '../protocol/request-reader.ts';
import { writeRequest } from '../protocol/request-writer.ts';
import type { Command, RequestCommand } from '../tree/command.ts';

/** The first byte of every entry. It versions both the layout and the command semantics, because logs are replayed. */
const BASE_FORMAT = 1;
/** Adds `checkCzxid`. */
const CZXID_CHECK_FORMAT = 2;
/** Also makes a version increment skip -1. */
const VERSION_SKIP_FORMAT = 3;
const LATEST_FORMAT = VERSION_SKIP_FORMAT;

const CommandTag = { request: 1, attach: 2, heartbeat: 3, expire: 4, deleteExpired: 5, setMaxBytes: 6 } as const;

/** Returns the lowest format that expresses `command`, so that earlier releases can apply most entries. */
function getEntryFormat(command: Command): number {
  if (command.kind !== 'request') return BASE_FORMAT;
  if (command.skipsAnyVersion === true) return VERSION_SKIP_FORMAT;
  return findCzxidCheck(command.request) === undefined ? BASE_FORMAT : CZXID_CHECK_FORMAT;
}

export function writeEntry(writer: ByteWriter, command: Command): void {
  writer.writeUint8(getEntryFormat(command));
  writer.writeUint8(CommandTag[command.kind]);
  switch (command.kind) {
    case 'request':
      writer.writeSafeInt64(command.session);
      writer.writeInt32(command.connectionEpoch);
      writer.writeList(command.identities, writeIdentity);
      return writeRequest(writer, command.request);
    case 'attach':
      writer.writeByteString(command.attachId);
      writer.writeSafeInt64(command.session);
      writer.writeByteString(command.passwordHash);
      writer.writeInt32(command.timeoutMs);
      return writer.writeList(command.identities, writeIdentity);
    case 'heartbeat':
      return writer.writeList(command.sessions, (_, session) => writer.writeSafeInt64(session));
    case 'expire':
      writer.writeSafeInt64(command.session);
      return writeZxid(writer, command.lastRenewal);
    case 'deleteExpired':
      return writer.writeList(command.paths, writeString);
    case 'setMaxBytes':
      return writer.writeSafeInt64(command.maxBytes);
  }
}

/** Decodes an entry. Throws for an unknown format or command, because skipping it would make replicas diverge. */
export function readEntry(entry: Uint8Array): Command {
  const reader = new ByteReader(entry);
  const format = reader.readUint8();
  if (format < BASE_FORMAT || format > LATEST_FORMAT) {
    throw new MalformedDataError(
      `A log entry has format ${format}, but this version supports only formats ${BASE_FORMAT} to ${LATEST_FORMAT}. Upgrade quorate.`,
    );
  }
  const tag = reader.readUint8();
  switch (tag) {
    case CommandTag.request:
      return readRequestCommand(reader, format);
    case CommandTag.attach:
      return {
        kind: 'attach',
        attachId: reader.readByteString() ?? '',
        session: reader.readSafeInt64(),
        passwordHash: reader.readByteString() ?? '',
        timeoutMs: reader.readInt32(),
        identities: reader.readList(readIdentity),
      };
    case CommandTag.heartbeat:
      return { kind: 'heartbeat', sessions: reader.readList(() => reader.readSafeInt64()) };
    case CommandTag.expire:
      return { kind: 'expire', session: reader.readSafeInt64(), lastRenewal: readZxid(reader) ?? INITIAL_STAMP };
    case CommandTag.deleteExpired:
      return { kind: 'deleteExpired', paths: reader.readList(readString) };
    case CommandTag.setMaxBytes:
      return { kind: 'setMaxBytes', maxBytes: reader.readSafeInt64() };
    default:
      throw new MalformedDataError(`A log entry has the unknown command tag ${tag}. Upgrade quorate.`);
  }
}

function readRequestCommand(reader: ByteReader, format: number): RequestCommand {
  const session = reader.readSafeInt64();
  const connectionEpoch = reader.readInt32();
  const identities: readonly Identity[] = reader.readList(readIdentity);
  const request = readRequest(reader);
  if (!isLoggedRequest(request)) {
    throw new MalformedDataError(
      `A log entry does not contain a valid write request: ${request.op === 'invalid' ? request.reason : request.op}`,
    );
  }
  const command: RequestCommand = { kind: 'request', session, connectionEpoch, identities, request };
  return format < VERSION_SKIP_FORMAT ? command : { ...command, skipsAnyVersion: true };
}
