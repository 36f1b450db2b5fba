/// <reference types="node" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />
/**
 * The client, the replica, and the interface between a replica and its replicated log.
 *
 * @module quorate
 */
export {
  CREATOR_ACL,
  OPEN_ACL,
  Permission,
  type Acl,
  type AclEntry,
  type Identity,
  type Principal,
} from './model/acl.ts';
export type { Address } from './model/address.ts';
export {
  BadArgumentsError,
  MalformedDataError,
  NetworkError,
  QuorateError,
  type ErrorContext,
} from './model/error-base.ts';
export type { Stat } from './model/stat.ts';
export type { ClientTlsOptions, Pem } from './runtime/tls-options.ts';
export type {
  Batch,
  FollowerStatus,
  LogSink,
  LogStatus,
  MembershipControl,
  ReplicatedLog,
  ReplicationAdapter,
  Snapshot,
  SnapshotLoader,
} from './replication/adapter.ts';
export type { Cancel, Clock } from './runtime/clock.ts';
export type { Logger } from './runtime/logger.ts';
export type { Listener, Network, Socket, SocketHandler } from './runtime/network.ts';
export { localFile } from './runtime/node/local-file.ts';
export type { TextFile } from './runtime/text-file.ts';
export type { Random } from './runtime/random.ts';
export type { Runtime, RuntimeOptions } from './runtime/runtime.ts';
export {
  ChangeInProgressError,
  NoQuorumError,
  RemovedError,
  type Member,
  type MemberOptions,
  type MembersById,
  type Membership,
} from './model/membership.ts';
export type { MembershipChange } from './replica/membership-change.ts';
export type { ReplicaOptions } from './replica/options.ts';
export type { Replica, ReplicaStatus } from './replica/replica.ts';
export { startReplica } from './replica/start-replica.ts';
export { digestAclEntry, type Credentials } from './client/auth.ts';
export type { Client } from './client/client.ts';
export { connect, type ConnectOptions } from './client/connect.ts';
export type { Target } from './client/connection/resolve-target.ts';
export type { Hold } from './client/hold.ts';
export type { ChildrenRead, DataRead, FailedRead, Read, ReadOutcome } from './client/multi-read.ts';
export type * from './client/options.ts';
export type { Reconfiguration } from './client/reconfig.ts';
export type { CreatedZnode, Znode, ZnodeAcl } from './client/results.ts';
export type { ClientState, Session } from './client/session/session-manager.ts';
export type { WaitOptions } from './util/wait-options.ts';
export type { ZnodeEvent } from './client/watches/event-watcher.ts';
export type { TreeView } from './client/watches/tree-view.ts';
export * from './model/errors.ts';
export type { ChangeType } from './model/watch.ts';
