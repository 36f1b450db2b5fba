import { bool, optional, struct, text, trailing, uint32 } from '../../../src/codec/struct.ts';
import type { Zxid } from '../../../src/model/zxid.ts';
import type { Random } from '../../../src/runtime/random.ts';
import { bootstrapRecordCodec, originCodec } from '../format/bootstrap-record.ts';
import type { VersionedCodec } from '../format/envelope.ts';
import { migrationRecordCodec } from '../format/migration-record.ts';
import { zxidCodec } from '../format/zxid-codec.ts';
import type { HardState } from '../protocol/hard-state.ts';

/** The content of the state file. It identifies the current files, so replacing it switches between them atomically. */
export interface StoredState extends HardState {
  readonly serverId: number;
  /** Incremented for each snapshot received from a leader. Files of any other generation are obsolete. */
  readonly generation: number;
  /** The number of the newest segment, or 0 if there is none. It lets recovery detect that this segment is missing. */
  readonly lastSegment: number;
  /** The log's last zxid at the last clean stop, unless it has since been truncated. A shorter log is corrupt. */
  readonly cleanStopZxid: Zxid | undefined;
  /** The file ids of the state file itself and of the newest segment. Undefined if the disk provides none. */
  readonly fileIds: string | undefined;
}

/** Identifies the ensemble that the files belong to. It is also stored with the log, in case the state file is lost. */
export type EnsembleCopy = Pick<HardState, 'bootstrapRecord' | 'origin'>;

const VERSION_1_FIELDS = {
  serverId: uint32,
  incarnation: text,
  bootstrapRecord: optional(bootstrapRecordCodec),
  origin: optional(originCodec),
  isSeeded: bool,
  repairing: bool,
  joinedAtZxid: optional(zxidCodec),
  acceptedEpoch: uint32,
  currentEpoch: uint32,
  generation: uint32,
  lastSegment: uint32,
};
const VERSION_2_DEFAULTS = { isCopy: false, cleanStopZxid: undefined, fileIds: undefined, migrationRecord: undefined };
export const version1Codec = struct<Omit<StoredState, keyof typeof VERSION_2_DEFAULTS>>(VERSION_1_FIELDS);

export const storedStateCodec: VersionedCodec<StoredState> = {
  ...struct<StoredState>({
    ...VERSION_1_FIELDS,
    isCopy: bool,
    cleanStopZxid: optional(zxidCodec),
    fileIds: optional(text),
    migrationRecord: trailing(migrationRecordCodec),
  }),
  earlierVersions: [{ read: (reader) => ({ ...version1Codec.read(reader), ...VERSION_2_DEFAULTS }) }],
};

export const ensembleCopyCodec = struct<EnsembleCopy>({
  bootstrapRecord: optional(bootstrapRecordCodec),
  origin: optional(originCodec),
});

export function createIncarnation(random: Random): string {
  return random.bytes(16).toString('hex');
}

/** Creates the state of a server that has never run. */
export function createInitialState(serverId: number, random: Random): StoredState {
  return {
    serverId,
    incarnation: createIncarnation(random),
    bootstrapRecord: undefined,
    isSeeded: false,
    repairing: false,
    joinedAtZxid: undefined,
    acceptedEpoch: 0,
    currentEpoch: 0,
    generation: 0,
    lastSegment: 0,
    ...VERSION_2_DEFAULTS,
  };
}
