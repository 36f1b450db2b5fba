import { list, struct, text, uint32 } from '../../../src/codec/struct.ts';

/** The migration id of a directory that was never migrated, or has already been detected as a copy. */
export const NO_MIGRATION_ID = '';

/**
 * Detects a restored copy of a version 1 state file, which has no file ids. Each migration from version 1 generates a
 * random id, so a server whose peer has recorded another id for it has been migrated twice.
 */
export interface MigrationRecord {
  readonly migrationId: string;
  /** The first migration id that each peer reported. */
  readonly peers: readonly { readonly id: number; readonly migrationId: string }[];
}

export const migrationRecordCodec = struct<MigrationRecord>({
  migrationId: text,
  peers: list(struct({ id: uint32, migrationId: text })),
});
