import type { Zxid } from '../../../src/model/zxid.ts';
import type { BootstrapRecord, Origin } from '../format/bootstrap-record.ts';
import type { MigrationRecord } from '../format/migration-record.ts';

export const COPY_WARNING =
  'The data directory is a copy and may be outdated: this server will vote once it has caught up with a leader, ' +
  'or when every voter is present';

/** The state that a server persists in addition to its log and snapshots. */
export interface HardState {
  /** A random id, generated whenever this state is created, so that a wiped server is recognised as a new one. */
  readonly incarnation: string;
  /** Undefined until the server has bootstrapped or joined an ensemble. */
  readonly bootstrapRecord: BootstrapRecord | undefined;
  /** The backup or import that the ensemble was bootstrapped from or, before that, the directory was seeded with. */
  readonly origin?: Origin | undefined;
  /** Whether an operator has confirmed that the ensemble is new. Cleared when `bootstrapRecord` is set. */
  readonly isSeeded: boolean;
  /** Whether the server is new or has lost data, possibly including acknowledgements. It then counts in no quorum. */
  readonly repairing: boolean;
  /**
   * Whether the data directory is a copy, which may lack later acknowledgements and accepted epochs. The server then
   * counts in no quorum until it has been repaired, or synchronised after a discovery with every voter.
   */
  readonly isCopy: boolean;
  /** Undefined unless this server or a peer has been migrated from a version 1 state file. */
  readonly migrationRecord?: MigrationRecord | undefined;
  /** The version of a membership that listed this incarnation. A later version that omits it has removed it. */
  readonly joinedAtZxid: Zxid | undefined;
  /** The highest epoch accepted in discovery. */
  readonly acceptedEpoch: number;
  /** The last epoch whose complete initial history is in the log. */
  readonly currentEpoch: number;
}

/** The fields that a server saves when it bootstraps or joins an ensemble. */
export type JoinState = Pick<HardState, 'bootstrapRecord' | 'origin' | 'isSeeded' | 'repairing' | 'joinedAtZxid'>;
