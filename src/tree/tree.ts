import { Map as PersistentMap } from 'immutable';
import { PersistentStringMap } from '../collections/persistent-string-map.ts';
import { StringSet } from '../collections/string-set.ts';
import type { Identity } from '../model/acl.ts';
import type { ByteString, SessionId } from '../model/stat.ts';
import { INITIAL_STAMP, type CommitStamp } from '../model/zxid.ts';
import { ZNODE_PACKING } from './znode-record.ts';
import type { Znode } from './znode.ts';

export interface SessionRecord {
  readonly id: SessionId;
  readonly timeoutMs: number;
  /** The log and snapshots store only this hash, so they cannot be used to hijack the session. */
  readonly passwordHash: ByteString;
  /** Incremented on each resume. Only the connection with the current epoch may write. */
  readonly connectionEpoch: number;
  /** The `ip` and `x509` identities of the current connection. Storing them here keeps them out of each write. */
  readonly identities: readonly Identity[];
}

/** The complete replicated state. It is immutable. */
export interface Tree {
  /** The stamp of the last applied command. */
  readonly stamp: CommitStamp;
  readonly nodes: PersistentStringMap<Znode>;
  readonly sessions: PersistentMap<SessionId, SessionRecord>;
  /** The stamp of each session's last renewal. It is separate from `sessions` because every write updates it. */
  readonly lastRenewals: PersistentMap<SessionId, CommitStamp>;
  readonly lastSessionId: SessionId;
  /** Writes that would increase `bytes` beyond this limit are rejected. */
  readonly maxBytes: number;
  /** Derived from `nodes`: their total footprint. */
  readonly bytes: number;
  /** Derived from `nodes`: the ephemeral paths of each session. */
  readonly ephemerals: PersistentMap<SessionId, StringSet>;
  /** Derived from `nodes`: the containers whose last child was deleted, and the TTL znodes without children. */
  readonly expiryCandidates: StringSet;
  /** Derived from `nodes`: the number for which `isNearVersionWrap` is true. */
  readonly nearVersionWrapCount: number;
}

/** A tree without any znode, including the root. The initial tree and loaded snapshots are built from it. */
export const EMPTY_TREE: Tree = {
  stamp: INITIAL_STAMP,
  nodes: new PersistentStringMap(ZNODE_PACKING),
  sessions: PersistentMap(),
  lastRenewals: PersistentMap(),
  lastSessionId: 0,
  maxBytes: 2 ** 30,
  bytes: 0,
  ephemerals: PersistentMap(),
  expiryCandidates: StringSet.EMPTY,
  nearVersionWrapCount: 0,
};
