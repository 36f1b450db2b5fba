import { MalformedDataError } from '../../model/error-base.ts';
import { CommitStamp } from '../../model/zxid.ts';
import { ByteReader } from '../../codec/byte-reader.ts';
import { readAcl, readString } from '../../protocol/records.ts';
import { DIGEST_VERSION } from './zookeeper-snapshot.ts';
import { CONTAINER_OWNER, TTL_OWNER, type ZooKeeperState } from './zookeeper-state.ts';

const TransactionType = {
  create: 1,
  delete: 2,
  setData: 5,
  setAcl: 7,
  check: 13,
  multi: 14,
  create2: 15,
  reconfig: 16,
  createContainer: 19,
  deleteContainer: 20,
  createTtl: 21,
  createSession: -10,
  closeSession: -11,
  error: -1,
} as const;

const DIGEST_BYTES = 12;

/** The fields of ZooKeeper's `TxnHeader` that the import uses. */
export interface TransactionHeader {
  readonly session: bigint;
  readonly stamp: CommitStamp;
  readonly type: number;
}

/** Reads the header, which leaves `reader` at the transaction's body. */
export function readTransactionHeader(reader: ByteReader): TransactionHeader {
  const session = reader.readInt64();
  // Skip the cxid.
  reader.readInt32();
  return {
    session,
    stamp: new CommitStamp(reader.readUint32(), reader.readUint32(), reader.readSafeInt64()),
    type: reader.readInt32(),
  };
}

/** Applies one transaction of ZooKeeper's log. */
export function replayTransaction(
  state: ZooKeeperState,
  { session, stamp, type }: TransactionHeader,
  body: ByteReader,
): void {
  state.stamp = stamp;
  applyTransaction(state, session, type, body);
  const hasDigest = body.remaining === DIGEST_BYTES && body.readInt32() === DIGEST_VERSION;
  // An error transaction changes nothing and may have no digest, in which case the previous digest stays valid.
  if (hasDigest || type !== TransactionType.error) state.recordedDigest = hasDigest ? body.readInt64() : undefined;
}

function applyTransaction(state: ZooKeeperState, session: bigint, type: number, body: ByteReader): void {
  switch (type) {
    case TransactionType.create:
    case TransactionType.create2:
      return state.create(
        body.readString(),
        body.readByteString(),
        readAcl(body),
        body.readBool() ? session : 0n,
        body.readInt32(),
      );
    case TransactionType.createContainer:
      return state.create(body.readString(), body.readByteString(), readAcl(body), CONTAINER_OWNER, body.readInt32());
    case TransactionType.createTtl: {
      const [path, data, acl, parentCversion] = [
        body.readString(),
        body.readByteString(),
        readAcl(body),
        body.readInt32(),
      ];
      return state.create(path, data, acl, TTL_OWNER + body.readInt64(), parentCversion);
    }
    case TransactionType.delete:
    case TransactionType.deleteContainer:
      return state.delete(body.readString());
    case TransactionType.setData:
    case TransactionType.reconfig:
      return state.setData(body.readString(), body.readByteString(), body.readInt32());
    case TransactionType.setAcl:
      return state.setAcl(body.readString(), readAcl(body), body.readInt32());
    case TransactionType.multi: {
      const operations = body.readList(() => ({ type: body.readInt32(), body: new ByteReader(body.readBytes()) }));
      // A failed multi also logs the operations before the failure, which must not be applied.
      if (operations.some((operation) => operation.type === TransactionType.error)) return;
      for (const operation of operations) applyTransaction(state, session, operation.type, operation.body);
      return;
    }
    case TransactionType.createSession:
      return void state.sessions.set(session, body.readInt32());
    case TransactionType.closeSession:
      return state.closeSession(session, readClosedPaths(body));
    case TransactionType.check:
      body.readString();
      return void body.readInt32();
    case TransactionType.error:
      return void body.readInt32();
    default:
      throw new MalformedDataError(`transaction of unknown type ${type}`);
  }
}

/**
 * Reads closeSession's path list. The list and the digest after it are both optional. A list of digest size has one
 * path.
 */
function readClosedPaths(body: ByteReader): string[] {
  if (body.remaining === 0) return [];
  if (body.remaining !== DIGEST_BYTES) return body.readList(readString);
  const reader = new ByteReader(body.readRaw(DIGEST_BYTES));
  return reader.readInt32() === 1 ? [reader.readString()] : [];
}
