import { BOOLEAN_RULE, createIntegerRule, createEnumRule, createPredicateRule } from '../../src/util/option-rules.ts';
import { createOptionsParser, withDefault, type OptionRules } from '../../src/util/validate-options.ts';

/** Options of {@link redis}. All processes that share a log must use the same options. */
export interface RedisOptions {
  /**
   * Separates this tree from others in the same Redis: its keys start with `quorate:{name}:`. Up to 100 letters, digits
   * and `_.:-`. The default is `default`.
   */
  readonly name?: string | undefined;
  /**
   * Caps every session timeout. It is also the recovery delay, during which a new or restarted Redis opens no session.
   * From 1,000 to 600,000. The default is 10,000.
   */
  readonly maxSessionTimeoutMs?: number | undefined;
  /**
   * The number of Redis replicas of the primary. An entry is applied only after all of them acknowledge it, which makes
   * failover safe, and stops writes while one is down. Sentinel and Cluster require this, or `durability: 'volatile'`.
   */
  readonly replicas?: number | undefined;
  /**
   * `volatile` accepts a Redis that can lose acknowledged writes, and can give a lock two holders during a failover.
   * The default is `durable`, which verifies that Redis syncs every write to disk.
   */
  readonly durability?: 'durable' | 'volatile' | undefined;
  /** For tests only: skips the recovery delay, so a lock that Redis has lost can be granted again while it is held. */
  readonly fresh?: boolean | undefined;
  /**
   * The log size between snapshots, counting each entry as its length plus 512 bytes. The default is 8 MiB. It is capped
   * at a twelfth of Redis's `maxmemory`.
   */
  readonly snapshotAfterBytes?: number | undefined;
}

/** The validated options, with defaults applied, and the intervals derived from them. */
export interface RedisSettings {
  readonly name: string;
  readonly maxSessionTimeoutMs: number;
  /** 0 if the option is absent. */
  readonly replicas: number;
  readonly isVolatile: boolean;
  readonly skipsRecoveryDelay: boolean;
  readonly snapshotAfterBytes: number;
  /** The interval at which a replica renews its keys, and polls for records whose notification was lost. */
  readonly tickMs: number;
  readonly commandTimeoutMs: number;
}

const NAME_RULE = createPredicateRule<string>(
  (value) => typeof value === 'string' && /^[\w.:-]{1,100}$/.test(value),
  'a string of 1 to 100 letters, digits or "_.:-"',
);

const parseOptions = createOptionsParser('redis', {
  name: withDefault(NAME_RULE, 'default'),
  // Epochs count seconds, so consecutive logs get different epochs only if the recovery delay is at least a second.
  maxSessionTimeoutMs: withDefault(createIntegerRule(1000, 600_000), 10_000),
  replicas: withDefault(createIntegerRule(1, 100), 0),
  durability: createEnumRule('durable', 'volatile'),
  fresh: withDefault(BOOLEAN_RULE, false),
  snapshotAfterBytes: withDefault(createIntegerRule(1), 8 * 1024 * 1024),
} satisfies OptionRules<RedisOptions>);

export function resolveSettings(options: RedisOptions): RedisSettings {
  const { name, maxSessionTimeoutMs, replicas, durability, fresh, snapshotAfterBytes } = parseOptions(options);
  return {
    name,
    maxSessionTimeoutMs,
    replicas,
    isVolatile: durability === 'volatile',
    skipsRecoveryDelay: fresh,
    snapshotAfterBytes,
    tickMs: Math.min(500, Math.floor(maxSessionTimeoutMs / 4)),
    commandTimeoutMs: Math.max(2000, Math.floor(maxSessionTimeoutMs / 3)),
  };
}
