// The interfaces through which roles use their `QuorumPeer`. Fields are read-only: only methods change state.
import type { LogSink } from '../../../src/replication/adapter.ts';
import type { LogRecord } from '../format/log-record.ts';
import type { Notification, ReconfigResult } from '../format/messages.ts';
import type { SnapshotHeader } from '../format/snapshot-parts.ts';
import type { DiskRequest, Effects } from './effects.ts';
import type { HardState, JoinState } from './hard-state.ts';
import type { History } from './history.ts';
import type { ProtocolSettings } from './protocol-settings.ts';

/** The state of a server that outlives its roles. */
export interface LocalServerView {
  readonly id: number;
  readonly settings: ProtocolSettings;
  readonly history: Readonly<History>;
  /** The durable state. It changes only after the write has completed. */
  readonly state: HardState;
  /** Whether the log is unusable, so that only a snapshot from a leader can replace it. */
  readonly needsSnapshot: boolean;
  /** This server's current notification. */
  readonly notification: Notification;
  /** The latest notification on each open link, by peer id. */
  readonly notifications: ReadonlyMap<number, Notification>;
  /** Once true, nothing more is delivered to the sink and the server neither follows nor leads again. */
  readonly isClosing: boolean;
}

/** The operations available to every role. */
export interface RoleContext extends LocalServerView {
  /** Omits `write` and `disconnect`, which must go through this context so that the server's state stays consistent. */
  readonly effects: Omit<Effects, 'write' | 'disconnect'>;
  /** Queues a disk request. `done` runs once it is durable, even if the role has changed. */
  write(request: DiskRequest, done?: () => void): void;
  /** Sends this server's notification on every open link. */
  broadcastNotification(): void;
}

/** The context of the `Election` role. */
export interface ElectionContext extends RoleContext {
  readonly membershipTracker: { readonly isRemoved: boolean; readonly isLogOutdated: boolean };
  /** Whether this process found a version 1 state file, which does not show whether it is a copy. */
  readonly wasMigrated: boolean;
  readonly appendRouter: { reportUnavailable(reason: string): void };
  becomeFollower(leaderId: number): void;
  becomeCandidate(): void;
  /** Saves the bootstrap record of the ensemble that this server joins, and restarts the election. */
  joinEnsemble(joinState: JoinState): void;
}

/** The context of the `Leader` and `Follower` roles. */
export interface ReplicationContext extends RoleContext {
  readonly sink: LogSink;
  readonly membershipTracker: { readonly isLogOutdated: boolean };
  readonly appendRouter: { pauseAppends(): boolean; releaseAppends(): void };
  readonly reconfigTracker: { onResult(requestId: number, result: ReconfigResult): void };
  /** Ends the current role and starts an election. */
  startElection(reason: string): void;
  /** Closes the link, and calls the current role's `onNotification` with undefined. */
  disconnect(peerId: number, reason: string): void;
  /** Wraps `task` so that it does nothing once the current role has ended. */
  bindToCurrentRole(task: () => void): () => void;
  /** Saves `change` after all earlier writes. `done` runs only if the role has not changed. */
  saveState(change: Partial<HardState>, done?: () => void): void;
  /** Appends `record` to the history and the disk. `done` runs once it is durable, even if the role has changed. */
  appendRecord(record: LogRecord, done?: () => void): void;
  /** Replaces the log and history with the staged snapshot. `done` runs afterwards, even if the role has changed. */
  installSnapshot(header: SnapshotHeader, done: () => void): void;
}
