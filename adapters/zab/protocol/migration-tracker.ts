import type { Notification } from '../format/messages.ts';
import { NO_MIGRATION_ID, type MigrationRecord } from '../format/migration-record.ts';
import { COPY_WARNING } from './hard-state.ts';
import type { ReplicationContext } from './role-context.ts';

/** Maintains the server's {@link MigrationRecord}. An ensemble that never had a version 1 state file has none. */
export class MigrationTracker {
  /** Includes the changes that are still being saved. */
  record: MigrationRecord | undefined;
  readonly #context: ReplicationContext;

  constructor(context: ReplicationContext) {
    this.#context = context;
    this.record = context.state.migrationRecord;
  }

  /** Call before the role sees the notification, so that a copy never votes with a peer that can detect it. */
  onNotification(peerId: number, notification: Notification): void {
    // Corrupt files stay unchanged until a snapshot replaces them.
    if (this.#context.needsSnapshot) return;
    this.#recordPeer(peerId, notification);
    this.#detectCopy(peerId, notification);
  }

  #recordPeer(peerId: number, { bootstrapRecord, isCopy, migrationRecord }: Notification): void {
    // Release 0.1.0 does not send `isCopy`.
    if (isCopy === undefined || !bootstrapRecord || !(this.record ?? migrationRecord)) return;
    const { migrationId = NO_MIGRATION_ID, peers = [] } = this.record ?? {};
    if (peers.some(({ id }) => id === peerId)) return;
    const peer = { id: peerId, migrationId: migrationRecord?.migrationId ?? NO_MIGRATION_ID };
    this.record = { migrationId, peers: [...peers, peer] };
    this.#context.saveState({ migrationRecord: this.record });
  }

  #detectCopy(peerId: number, { migrationRecord }: Notification): void {
    const context = this.#context;
    if (!this.record || this.record.migrationId === NO_MIGRATION_ID) return;
    const recorded = migrationRecord?.peers.find(({ id }) => id === context.id);
    if (!recorded || recorded.migrationId === this.record.migrationId) return;
    // Peers never update their records, so clearing the id prevents another detection after the repair.
    this.record = { ...this.record, migrationId: NO_MIGRATION_ID };
    context.effects.log('warn', COPY_WARNING, { peer: peerId });
    context.saveState({ isCopy: true, migrationRecord: this.record });
    // The election casts no vote until that write is durable.
    context.startElection(`server ${peerId} has recorded an earlier migration of this server's state file`);
  }
}
