import { resolve } from 'node:path';
import { inspect } from 'node:util';
import { BadArgumentsError } from '../../src/model/error-base.ts';
import {
  MAX_MEMBER_ID,
  parseMembers,
  validateEnsemble,
  type Member,
  type MembersById,
} from '../../src/model/membership.ts';
import { MAX_COUNTER } from '../../src/model/zxid.ts';
import type { Transport } from '../../src/replication/transport.ts';
import type { Disk } from '../../src/runtime/disk.ts';
import { nodeDisk } from '../../src/runtime/node/disk.ts';
import { createIntegerRule, createInterfaceRule } from '../../src/util/option-rules.ts';
import { validateInteger } from '../../src/util/validate-integer.ts';
import {
  createOptionsParser,
  makeNullable,
  makeRequired,
  withComputedDefault,
  withDefault,
  type OptionRules,
} from '../../src/util/validate-options.ts';
import type { QuorumMembership } from './format/quorum-membership.ts';
import { NO_ADDRESS } from './protocol/membership.ts';
import type { ProtocolSettings } from './protocol/protocol-settings.ts';
import type { StorageSettings } from './storage/data-directory.ts';
import { tcp } from './transport/tcp.ts';

/** Options of {@link zab}. */
export interface ZabOptions {
  /** This server's key in `members`. Without `members`, the default is 1. */
  readonly id?: number | undefined;
  /** The directory for the state and snapshots, which go in its `quorate` subdirectory. Created if missing. */
  readonly dataDir: string;
  /** The directory for the log, which goes in its `quorate` subdirectory. The default is `dataDir`. */
  readonly logDir?: string | undefined;
  /**
   * Every server by id, including this one. Used to bootstrap a new ensemble or to find an existing one; after that,
   * the stored membership takes precedence. Without it, the server is standalone and opens no port.
   */
  readonly members?: MembersById | undefined;
  /** The transport between servers. The default is `tcp()`, which allows loopback addresses only. */
  readonly transport?: Transport | undefined;
  /** The idle timeout of a link to a peer, and the timeout of a disk write. The default is 10,000. */
  readonly silenceTimeoutMs?: number | undefined;
  /** How long synchronisation with a leader may go without progress. The default is 20,000. */
  readonly syncTimeoutMs?: number | undefined;
  /** The number of snapshots to retain, along with the log after the oldest. The default is 3. */
  readonly retainSnapshots?: number | undefined;
  /** The log size between snapshots, counting 512 extra bytes per entry. The default is 128 MiB. */
  readonly snapshotAfterBytes?: number | undefined;
  /** Replaces Node's file system, for tests. */
  readonly disk?: Disk | undefined;
}

/** The validated options, with defaults and derived limits. */
export interface ZabSettings extends ProtocolSettings, StorageSettings {
  readonly transport: Transport;
}

const MIB = 1024 * 1024;

function parseDirectory(value: unknown, label: string): string {
  if (typeof value === 'string' && value.trim() !== '') return resolve(value);
  throw new BadArgumentsError(`${label} must be a string that is not blank, got ${inspect(value, { depth: 0 })}.`);
}

const parseOptions = createOptionsParser('zab', {
  id: makeNullable(createIntegerRule(0, MAX_MEMBER_ID)),
  dataDir: makeRequired(parseDirectory),
  logDir: makeNullable(parseDirectory),
  members: (value) => validateEnsemble(parseMembers(value as MembersById)),
  transport: withComputedDefault(createInterfaceRule<Transport>('listen', 'dial'), () => tcp()),
  silenceTimeoutMs: withDefault(makeNullable(createIntegerRule(10)), 10_000),
  syncTimeoutMs: withDefault(makeNullable(createIntegerRule(10)), 20_000),
  retainSnapshots: withDefault(makeNullable(createIntegerRule(1)), 3),
  snapshotAfterBytes: withDefault(makeNullable(createIntegerRule(1)), 128 * MIB),
  disk: withDefault(
    createInterfaceRule<Disk>('makeFolder', 'list', 'open', 'rename', 'remove', 'syncFolder', 'lock'),
    nodeDisk,
  ),
} satisfies OptionRules<ZabOptions>);

function createConfiguredMembership(id: number, members: readonly Member[] | undefined): QuorumMembership {
  const version = { epoch: 0, counter: 0 };
  if (!members) return { version, members: [{ id, address: NO_ADDRESS, role: 'voter' }] };
  if (members.some((member) => member.id === id)) return { version, members };
  throw new BadArgumentsError(`zab: id must be one of the keys of members, got ${id}.`);
}

/** Throws a `BadArgumentsError` that names the first invalid option. */
export function resolveSettings(options: ZabOptions): ZabSettings {
  const { members, ...parsed } = parseOptions(options);
  // `id` is required with `members`.
  const id = validateInteger('zab: id', parsed.id ?? (members ? undefined : 1), 0, MAX_MEMBER_ID);
  // The log is purged in whole segments, so a segment must be small relative to the log between two snapshots.
  const segmentBytes = Math.min(8 * MIB, Math.max(1024, Math.ceil(parsed.snapshotAfterBytes / 4)));
  return {
    ...parsed,
    id,
    configuredMembership: createConfiguredMembership(id, members),
    logDir: parsed.logDir ?? parsed.dataDir,
    transferTimeoutMs: Math.min(1000, parsed.silenceTimeoutMs / 4),
    segmentBytes,
    cacheBytes: segmentBytes,
    windowBytes: 4 * MIB,
    maxQueuedBytes: 256 * MIB,
    maxCounter: MAX_COUNTER,
    usesClockEpoch: true,
  };
}
