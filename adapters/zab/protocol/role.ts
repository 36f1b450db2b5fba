import type { Zxid } from '../../../src/model/zxid.ts';
import type { FollowerStatus } from '../../../src/replication/adapter.ts';
import type { EntryBatch } from '../format/log-record.ts';
import type { Message, MessageOfType, Notification } from '../format/messages.ts';

/** One period of looking, following or leading. A role that has been replaced receives no more events. */
export interface Role {
  readonly peerState: Notification['peerState'];
  /** The id of the server being followed, or else this server's id. */
  readonly leaderId: number;
  /** Whether the sink may append. Never changes from true to false. */
  readonly isServing: boolean;
  /** Leader only: the log after this zxid has yet to be sent to some follower. */
  readonly oldestRequiredZxid?: Zxid | undefined;
  start(): void;
  /** `notification` is undefined if the link to `peerId` closed. */
  onNotification(peerId: number, notification: Notification | undefined): void;
  onMessage(peerId: number, message: Message): void;
  onTick(elapsedMs: number): void;
  append(batch: EntryBatch): void;
  /** Passes a reconfiguration request to the leader. */
  requestReconfig?(request: MessageOfType<'reconfig'>): void;
  /** Leader only: starts a leadership transfer, if the epoch is established. */
  transferLeadership?(): void;
  /** Leader only: returns the connected followers and observers. */
  getFollowers?(): readonly FollowerStatus[];
  /** Makes every state transition that the events so far allow. */
  advance(wallMs: number): void;
}
