import type { IncrementalTask } from '../collections/incremental-task.ts';
import type { Acl, Identity } from '../model/acl.ts';
import type { LoggedRequest, TreeQuery } from '../model/request.ts';
import type { Result } from '../model/result.ts';
import type { ByteString, SessionId } from '../model/stat.ts';
import type { WatchEvent } from '../model/watch.ts';
import type { CommitStamp, Zxid } from '../model/zxid.ts';
import type { SessionRecord } from './tree.ts';
import type { Znode } from './znode.ts';

/** The sender of a request: its session id, and its connection's identities at the time of the request. */
export type Caller = Pick<SessionRecord, 'id' | 'identities'>;

export interface RequestCommand {
  readonly kind: 'request';
  readonly session: SessionId;
  readonly connectionEpoch: number;
  /** The identities that `auth` requests have added since the connection attached. */
  readonly identities: readonly Identity[];
  readonly request: LoggedRequest;
  /** Whether version -2 is followed by 0. Without it the next version is -1, as in the logs of release 0.1. */
  readonly skipsAnyVersion?: boolean;
}

/** Attaches a new connection to a session. It creates the session first if `session` is 0. */
export interface AttachCommand {
  readonly kind: 'attach';
  /** A random id by which the proposing replica recognises the command. The tree ignores it. */
  readonly attachId: ByteString;
  readonly session: SessionId;
  readonly passwordHash: ByteString;
  readonly timeoutMs: number;
  /** The initial identities of the connection. */
  readonly identities: readonly Identity[];
}

/** A decoded log entry. The command and its stamp contain every input that its result depends on, besides the tree. */
export type Command =
  | RequestCommand
  | AttachCommand
  | { readonly kind: 'heartbeat'; readonly sessions: readonly SessionId[] }
  /** Fails if the session was renewed after `lastRenewal`, so it is safe from any proposer and after any delay. */
  | { readonly kind: 'expire'; readonly session: SessionId; readonly lastRenewal: Zxid }
  /** Deletes those of `paths` that are expired at the command's timestamp, so it is also safe after any delay. */
  | { readonly kind: 'deleteExpired'; readonly paths: readonly string[] }
  | { readonly kind: 'setMaxBytes'; readonly maxBytes: number };

/** A query queued behind a write of its session. It must see the tree immediately after that write. */
export interface QueryAction {
  readonly kind: 'query';
  readonly request: TreeQuery;
  readonly caller: Caller;
}

/** Writes the membership to the config znode. It is not a log entry: adapters report it at the same zxid everywhere. */
export interface SetConfigAction {
  readonly kind: 'setConfig';
  readonly data: ByteString;
}

/** One item of a batch. A query has the stamp of the preceding command. */
export interface StampedAction {
  readonly stamp: CommitStamp;
  readonly action: Command | QueryAction | SetConfigAction;
}

/** A change to a znode, which may trigger watches. */
export interface NodeChange extends WatchEvent {
  readonly kind: 'change';
  readonly stamp: CommitStamp;
  /** The znode's ACL. Only watchers with READ permission are notified. */
  readonly acl: Acl;
}

/** The result of `setWatches`: the events that one-shot watches missed, and the paths whose watches must be set. */
export interface WatchRestoreResult {
  readonly kind: 'watchRestore';
  readonly missed: readonly WatchEvent[];
  readonly data: readonly string[];
  readonly children: readonly string[];
}

/** A read that may be too expensive for one event loop iteration. Later writes do not affect its result. */
export interface IncrementalRead {
  readonly kind: 'incrementalRead';
  readonly task: IncrementalTask<Result<Znode>>;
  /** The cost of sending the reply: the maximum number of names in it. */
  readonly replyCost: number;
}

export type QueryResult = Result<Znode> | WatchRestoreResult | IncrementalRead | ChangeReader;

export type ActionResult = QueryResult | { readonly kind: 'attached'; readonly session: SessionRecord };

/** Each action produces its changes, if any, followed by exactly one result. */
export type Effect = NodeChange | ActionResult;

/** The intermediate result of a `readChanges`. Only the connection knows the paths, once it has sent the preceding events. */
export interface ChangeReader {
  readonly kind: 'changeReader';
  /** Reads from the tree as it was when the query was evaluated. */
  readZnodes(paths: readonly string[]): Result<Znode>;
}
