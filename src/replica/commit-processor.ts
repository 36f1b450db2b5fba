import { PASSWORD_BYTES, type Handshake } from '../model/connection.ts';
import type { Membership } from '../model/membership.ts';
import type { ByteString, SessionId } from '../model/stat.ts';
import { compareZxids, formatHex, formatZxid, splitZxid, type CommitStamp, type Zxid } from '../model/zxid.ts';
import type { Batch } from '../replication/adapter.ts';
import type { Random } from '../runtime/random.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { apply } from '../tree/apply.ts';
import type { ActionResult, AttachCommand, Command, QueryAction, StampedAction } from '../tree/command.ts';
import { createInitialTree } from '../tree/initial-tree.ts';
import { getFirstSessionTimeBoundMs, getSessionLimit } from '../tree/sessions.ts';
import type { Tree } from '../tree/tree.ts';
import { createMembershipAction, decodeBatch } from './apply-batch.ts';
import { hashSessionPassword } from './credentials.ts';
import { IncrementalReadScheduler } from './incremental-read-scheduler.ts';
import type { ConnectionHost, LocalConnection } from './local-connection.ts';
import type { ReplicaSettings } from './options.ts';
import type { Proposer } from './proposer.ts';
import { WatchTable } from './watch-table.ts';

/** An action, and the local connection that waits for its result, if any. */
interface RoutedAction extends StampedAction {
  readonly connection: LocalConnection | undefined;
}

interface PendingAttach {
  readonly attachId: ByteString;
  readonly connection: LocalConnection;
  readonly password: Uint8Array;
  readonly lastZxidSeen: Zxid;
  readonly requestsExtension: boolean;
}

const ATTACH_ID_BYTES = 16;

/** The reason for closing a connection whose session belongs to a lost log history. */
export const LOG_RESET_REASON = "The log's history was lost or replaced, which ended all of its sessions";

function formatBehindReason(replicaZxid: Zxid, lastZxidSeen: Zxid): string {
  return `This server is behind the client: its last zxid is ${formatZxid(replicaZxid)}, but the client has seen ${formatZxid(lastZxidSeen)}`;
}

/** Applies committed batches to the tree, and routes each result and change to the affected local connections. */
export class CommitProcessor implements ConnectionHost {
  tree: Tree = createInitialTree();
  /** The log's `maxSessionTimeoutMs`, which takes precedence over the settings. */
  sessionTimeoutCapMs = Infinity;
  /** The log's `firstHoldDelayMs`. */
  firstHoldDelayMs = 0;
  readonly watches: WatchTable;
  readonly settings: ReplicaSettings;
  readonly readScheduler: IncrementalReadScheduler;
  /** The connection of each session that is attached to this replica. */
  readonly connectionsBySession = new Map<SessionId, LocalConnection>();
  /** Sessions whose connection closed with activity not yet renewed. The next heartbeat includes them. */
  readonly pendingRenewals = new Set<SessionId>();
  readonly #pendingAttachesById = new Map<ByteString, PendingAttach>();
  readonly #pendingAttachesByConnection = new Map<LocalConnection, PendingAttach>();
  readonly #proposer: Proposer;
  readonly #random: Random;
  /** The sessions of lost log histories. A log that was only rolled back still contains some of them. */
  #lostSessions = this.tree.sessions;
  /** The log time of the log's first session, or an upper bound of it if a snapshot skipped that entry. */
  #firstSessionTimeMs = Infinity;

  constructor(proposer: Proposer, { clock, random }: Runtime, settings: ReplicaSettings) {
    this.#proposer = proposer;
    this.#random = random;
    this.readScheduler = new IncrementalReadScheduler(clock);
    this.settings = settings;
    this.watches = new WatchTable(settings.maxWatchBytes, clock);
  }

  propose(command: Command): boolean {
    return this.#proposer.propose(command);
  }

  negotiateTimeout({ timeoutMs }: Handshake): number {
    const { minSessionTimeoutMs, maxSessionTimeoutMs } = this.settings;
    return Math.min(this.sessionTimeoutCapMs, maxSessionTimeoutMs, Math.max(minSessionTimeoutMs, Math.ceil(timeoutMs)));
  }

  /** Proposes an `attach`. Resuming also goes through the log, to fence the old connection and sync this replica. */
  attach(connection: LocalConnection, handshake: Handshake): void {
    const isNew = handshake.sessionId === 0n;
    const lastZxidSeen = splitZxid(handshake.lastZxidSeen < 0n ? 0n : handshake.lastZxidSeen);
    if (isNew && compareZxids(lastZxidSeen, this.tree.stamp) > 0) {
      return connection.drop(formatBehindReason(this.tree.stamp, lastZxidSeen));
    }
    const session = Number(handshake.sessionId);
    if (!Number.isSafeInteger(session)) {
      return connection.drop(`Session ${formatHex(handshake.sessionId)} was not issued by this log`, true);
    }
    // The new history may reuse the id for a different session, so the password is compared too.
    const lostSession = this.#lostSessions.get(session);
    if (lostSession !== undefined && lostSession.passwordHash === hashSessionPassword(handshake.password)) {
      return connection.drop(LOG_RESET_REASON, true);
    }

    const password = isNew ? this.#random.bytes(PASSWORD_BYTES) : handshake.password;
    const pendingAttach = {
      attachId: this.#random.bytes(ATTACH_ID_BYTES).toString('latin1'),
      connection,
      password,
      lastZxidSeen,
      requestsExtension: handshake.requestsExtension === true,
    };
    this.#pendingAttachesById.set(pendingAttach.attachId, pendingAttach);
    this.#pendingAttachesByConnection.set(connection, pendingAttach);
    const timeoutMs = this.negotiateTimeout(handshake);
    this.propose({
      kind: 'attach',
      attachId: pendingAttach.attachId,
      session,
      passwordHash: hashSessionPassword(password),
      timeoutMs,
      identities: connection.identities,
    });
  }

  removeConnection(connection: LocalConnection): void {
    this.#removePendingAttach(this.#pendingAttachesByConnection.get(connection));
    if (connection.session === undefined) return;
    this.connectionsBySession.delete(connection.session.id);
    if (connection.hasRecentActivity) this.pendingRenewals.add(connection.session.id);
  }

  /** Prevents the current sessions from resuming on a new history, which may lack writes that they have seen. */
  markSessionsLost(): void {
    this.#lostSessions = this.#lostSessions.merge(this.tree.sessions);
  }

  replaceTree(tree: Tree): void {
    this.tree = tree;
    this.#firstSessionTimeMs = getFirstSessionTimeBoundMs(tree);
  }

  dropConnections(reason: string, expired = false): void {
    for (const connection of [...this.#pendingAttachesByConnection.keys(), ...this.connectionsBySession.values()]) {
      connection.drop(reason, expired);
    }
    this.pendingRenewals.clear();
  }

  /** Applies `batch`, with each queued query placed directly after the write that it waits for. */
  processBatch(batch: Batch): void {
    const actions: RoutedAction[] = [];
    let stamp: CommitStamp;
    let connection: LocalConnection | undefined;
    const addAction = (action: Command | QueryAction): void => void actions.push({ stamp, action, connection });
    decodeBatch(this.tree, batch, (commandStamp, command) => {
      stamp = commandStamp;
      connection = this.#findSender(command);
      addAction(command);
      connection?.markWriteBatched(addAction);
    });
    this.#applyActions(actions);
  }

  processMembership(membership: Membership, timeMs: number): void {
    const action = createMembershipAction(this.tree, membership, timeMs);
    if (action !== undefined) this.#applyActions([{ ...action, connection: undefined }]);
  }

  /** Returns the connection that sent `command`, if it is local and still open. */
  #findSender(command: Command): LocalConnection | undefined {
    if (command.kind !== 'request') return undefined;
    const connection = this.connectionsBySession.get(command.session);
    return connection?.session?.connectionEpoch === command.connectionEpoch ? connection : undefined;
  }

  #applyActions(actions: readonly RoutedAction[]): void {
    const { tree, effects } = apply(this.tree, actions);
    this.tree = tree;
    let index = 0;
    for (const effect of effects) {
      if (effect.kind === 'change') this.watches.trigger(effect);
      else this.#deliverResult(actions[index++] as RoutedAction, effect);
    }
  }

  #deliverResult({ stamp, action, connection }: RoutedAction, result: ActionResult): void {
    if (connection !== undefined) connection.completeRequest(result, stamp);
    else if (action.kind === 'attach') this.#onAttach(action, result, stamp);
    else if (action.kind === 'expire' && result.kind === 'done') {
      this.connectionsBySession.get(action.session)?.drop('The session expired', true);
    }
  }

  #onAttach(command: AttachCommand, result: ActionResult, stamp: CommitStamp): void {
    const pendingAttach = this.#removePendingAttach(this.#pendingAttachesById.get(command.attachId));
    if (result.kind !== 'attached') {
      const isResume = command.session !== 0;
      const reason = isResume
        ? `Session ${formatHex(BigInt(command.session))} has expired, or the password is wrong`
        : `Cannot open a session: the limit of ${getSessionLimit(this.tree.maxBytes)} sessions is reached`;
      pendingAttach?.connection.drop(reason, isResume);
      return;
    }
    this.#firstSessionTimeMs = Math.min(this.#firstSessionTimeMs, stamp.timeMs);
    this.connectionsBySession.get(result.session.id)?.drop('The session moved to another connection');
    if (pendingAttach === undefined) return;
    const { connection, password, lastZxidSeen, requestsExtension } = pendingAttach;
    if (compareZxids(lastZxidSeen, stamp) > 0) return connection.drop(formatBehindReason(stamp, lastZxidSeen));
    this.connectionsBySession.set(result.session.id, connection);
    const holdDelayMs = Math.max(0, this.#firstSessionTimeMs + this.firstHoldDelayMs - stamp.timeMs);
    connection.open(result.session, password, requestsExtension ? { holdDelayMs } : undefined);
  }

  #removePendingAttach(pendingAttach: PendingAttach | undefined): PendingAttach | undefined {
    if (pendingAttach === undefined) return undefined;
    this.#pendingAttachesById.delete(pendingAttach.attachId);
    this.#pendingAttachesByConnection.delete(pendingAttach.connection);
    return pendingAttach;
  }
}
