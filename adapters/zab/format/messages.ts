import { ByteReader } from '../../../src/codec/byte-reader.ts';
import type { ByteWriter } from '../../../src/codec/byte-writer.ts';
import {
  bool,
  bytes,
  list,
  oneOf,
  optional,
  struct,
  text,
  trailing,
  uint32,
  uint53,
  type Codec,
} from '../../../src/codec/struct.ts';
import { MalformedDataError } from '../../../src/model/error-base.ts';
import { bootstrapRecordCodec, originCodec } from './bootstrap-record.ts';
import { decodeRecord, positionCodec, RECORD_TAG, type LogRecord } from './log-record.ts';
import { migrationRecordCodec } from './migration-record.ts';
import { membersCodec, membershipCodec } from './quorum-membership.ts';
import { zxidCodec } from './zxid-codec.ts';

export const PEER_PROTOCOL_VERSION = 1;

/** The first byte of a message is its index in this table, so append new message types. */
const BODY_CODECS = {
  /** The handshake: the first message in each direction. Its layout is the same in every protocol version. */
  hello: struct({ product: text, version: uint32, from: uint32, to: uint32 }),
  ping: struct({}),
  /** The sender's election state, sent when a link opens and whenever that state changes. */
  notification: struct({
    peerState: oneOf(['draining', 'looking', 'following', 'candidate', 'leading']),
    /** The id of the server that the sender follows, or else its own id. */
    leader: uint32,
    currentEpoch: uint32,
    last: zxidCodec,
    repairing: bool,
    incarnation: text,
    isSeeded: bool,
    /** Whether the sender has been a member, in which case it stops once it is removed. */
    hasJoined: bool,
    /** The voter ids of the last membership in the sender's log. */
    voters: list(uint32),
    /** The sender's applied membership. */
    membership: membershipCodec,
    bootstrapRecord: optional(bootstrapRecordCodec),
    origin: optional(originCodec),
    /**
     * Whether the sender is `repairing` only because its data directory is a copy. Release 0.1.0 neither sends nor reads
     * this field, and repairs the sender like any other.
     */
    isCopy: trailing(bool),
    migrationRecord: trailing(migrationRecordCodec),
  }),

  // Discovery. `attempt` lets a follower discard responses to its earlier attempts.
  followerInfo: struct({ attempt: uint32, acceptedEpoch: uint32, repairing: bool }),
  leaderInfo: struct({ attempt: uint32, epoch: uint32 }),
  ackEpoch: struct({ isRepeat: bool, currentEpoch: uint32, last: zxidCodec, needsSnapshot: bool }),

  // Synchronisation. A `diff` from before the follower's last zxid is ZooKeeper's TRUNC.
  diff: struct({ from: positionCodec }),
  snapshotPart: struct({ part: bytes }),
  /** The bytes of records and snapshot parts written so far. For flow control only: it is not an acknowledgement. */
  progress: struct({ storedBytes: uint53 }),
  newLeader: struct({}),
  ackNewLeader: struct({ durable: zxidCodec }),
  upToDate: struct({ serveFrom: zxidCodec }),

  // Broadcast. A proposal has no entry here: it is sent as the bytes of its log record.
  forward: struct({ count: uint32, body: bytes }),
  ack: struct({ durable: zxidCodec, storedBytes: uint53 }),
  /** The records through `upTo` are committed, at the latest when they are durable on the receiver. */
  commit: struct({ upTo: zxidCodec }),

  /** The repair barrier has committed, so the receiver may vote. */
  repaired: struct({}),

  // Reconfiguration requested through a follower.
  reconfig: struct({ requestId: uint32, fromVersion: zxidCodec, members: membersCodec }),
  reconfigResult: struct({
    requestId: uint32,
    result: oneOf(['accepted', 'staleVersion', 'inProgress', 'noQuorum', 'soleConfiguredVoter']),
  }),

  // Leadership transfer. A follower forwards nothing after `paused`; `release` confirms that its entries committed.
  pause: struct({}),
  paused: struct({}),
  release: struct({}),
};

type MessageBodies = { [Type in keyof typeof BODY_CODECS]: ReturnType<(typeof BODY_CODECS)[Type]['read']> };

export type Message =
  | { [Type in keyof MessageBodies]: { readonly type: Type } & Readonly<MessageBodies[Type]> }[keyof MessageBodies]
  | { readonly type: 'proposal'; readonly record: LogRecord };

export type MessageOfType<Type extends Message['type']> = Extract<Message, { type: Type }>;
export type Notification = MessageOfType<'notification'>;
export type ReconfigResult = MessageOfType<'reconfigResult'>['result'];

const messageTypeCodec = oneOf(Object.keys(BODY_CODECS) as (keyof MessageBodies)[]);

export function encodeMessage(message: Message, writer: ByteWriter): Buffer {
  if (message.type === 'proposal') return message.record.bytes;
  messageTypeCodec.write(writer, message.type);
  (BODY_CODECS[message.type] as Codec<unknown>).write(writer, message);
  return writer.take();
}

/** Throws a `MalformedDataError` if `frame` is not a valid message. */
export function decodeMessage(frame: Uint8Array): Message {
  const reader = new ByteReader(frame);
  if (frame[0] === RECORD_TAG) {
    const record = decodeRecord(reader.readRaw(frame.length), 0);
    if (!record) throw new MalformedDataError(`A proposal of ${frame.length} bytes is truncated or fails its checksum`);
    return { type: 'proposal', record };
  }
  const type = messageTypeCodec.read(reader);
  return Object.assign(BODY_CODECS[type].read(reader) as object, { type }) as Message;
}
