import { list, struct, text, uint32 } from '../../../src/codec/struct.ts';
import { membershipCodec, type QuorumMembership } from './quorum-membership.ts';

/** The identity and initial membership of an ensemble. Every server stores a copy and sends it to its peers. */
export interface BootstrapRecord {
  readonly ensembleId: string;
  readonly membership: QuorumMembership;
  /**
   * The incarnations of the voters that took part in the bootstrap. Any other incarnation may be a wiped server that
   * has lost its accepted epoch, so it needs repair before it votes.
   */
  readonly incarnations: readonly string[];
}

/** Identifies the backup or import that an ensemble was bootstrapped from. */
export interface Origin {
  /** Equal in all data directories that were seeded with the same data. */
  readonly id: string;
  /** Every leader chooses a higher epoch, so that zxids exceed those of the source ensemble. */
  readonly epoch: number;
}

export const bootstrapRecordCodec = struct<BootstrapRecord>({
  ensembleId: text,
  membership: membershipCodec,
  incarnations: list(text),
});

export const originCodec = struct<Origin>({ id: text, epoch: uint32 });
