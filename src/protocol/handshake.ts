import type { ByteReader } from '../codec/byte-reader.ts';
import type { ByteWriter } from '../codec/byte-writer.ts';
import { PASSWORD_BYTES, type Handshake, type ConnectResponse, type SessionParameters } from '../model/connection.ts';
import { MalformedDataError } from '../model/error-base.ts';

const PROTOCOL_VERSION = 0;
// "qrt1", after the read-only flag. A server without the extension ignores trailing bytes, and sends none.
const EXTENSION_MAGIC = 0x7172_7431;
const FLAG_AND_MAGIC_BYTES = 5;

/** The handshake reply for an expired session. */
export const EXPIRED_CONNECT_RESPONSE: ConnectResponse = {
  sessionId: 0n,
  password: new Uint8Array(PASSWORD_BYTES),
  timeoutMs: 0,
};

function writeSession(writer: ByteWriter, session: SessionParameters, withReadOnlyFlag: boolean): void {
  writer.writeInt32(session.timeoutMs);
  writer.writeInt64(session.sessionId);
  writer.writeBytes(session.password);
  if (withReadOnlyFlag) writer.writeBool(false);
}

function readSession(reader: ByteReader): SessionParameters {
  return {
    timeoutMs: reader.readInt32(),
    sessionId: reader.readInt64(),
    password: Uint8Array.from(reader.readBytes()),
  };
}

/** Writes the body of a client's first frame: ZooKeeper's ConnectRequest. */
export function writeHandshake(writer: ByteWriter, handshake: Handshake): void {
  writer.writeInt32(PROTOCOL_VERSION);
  writer.writeInt64(handshake.lastZxidSeen);
  writeSession(writer, handshake, true);
  if (handshake.requestsExtension) writer.writeInt32(EXTENSION_MAGIC);
}

/** Leaves the optional read-only flag in `reader`: the reply must include the flag only if the request did. */
export function readHandshake(reader: ByteReader): Handshake {
  reader.readInt32();
  return { lastZxidSeen: reader.readInt64(), ...readSession(reader) };
}

/** Reads what follows the password in a handshake or its reply, and returns whether it announces the extension. */
export function readExtensionMagic(reader: ByteReader): boolean {
  if (reader.remaining < FLAG_AND_MAGIC_BYTES) return false;
  reader.readBool();
  return reader.readInt32() === EXTENSION_MAGIC;
}

/** Writes the body of a server's first frame: ZooKeeper's ConnectResponse. */
export function writeConnectResponse(writer: ByteWriter, grant: ConnectResponse, withReadOnlyFlag: boolean): void {
  writer.writeInt32(PROTOCOL_VERSION);
  writeSession(writer, grant, withReadOnlyFlag);
  if (grant.extension === undefined) return;
  writer.writeInt32(EXTENSION_MAGIC);
  writer.writeInt32(grant.extension.holdDelayMs);
}

/** Returns undefined if the server reports that the session has expired. */
export function readConnectResponse(reader: ByteReader): ConnectResponse | undefined {
  const version = reader.readInt32();
  if (version !== PROTOCOL_VERSION)
    throw new MalformedDataError(
      `Unsupported protocol version ${version} in the handshake reply, expected ${PROTOCOL_VERSION}`,
    );
  const grant = readSession(reader);
  if (grant.timeoutMs <= 0) return undefined;
  return readExtensionMagic(reader) ? { ...grant, extension: { holdDelayMs: reader.readInt32() } } : grant;
}
