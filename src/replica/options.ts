import { BadArgumentsError } from '../model/error-base.ts';
import { getHeapShareBytes } from '../runtime/node/heap.ts';
import type { RuntimeOptions } from '../runtime/runtime.ts';
import { BOOLEAN_RULE, createIntegerRule, createPredicateRule, RUNTIME_OPTION_RULES } from '../util/option-rules.ts';
import {
  createOptionsParser,
  makeNullable,
  withComputedDefault,
  withDefault,
  type OptionRules,
} from '../util/validate-options.ts';

/** Options of {@link startReplica}. Use the same values for every replica of a log. */
export interface ReplicaOptions extends RuntimeOptions {
  /** The lower bound of negotiated session timeouts. The default is 100. */
  readonly minSessionTimeoutMs?: number | undefined;
  /** The upper bound of negotiated session timeouts. The default is 600,000 (ten minutes). */
  readonly maxSessionTimeoutMs?: number | undefined;
  /** The interval between checks that delete emptied containers and expired TTL znodes. The default is 60,000. */
  readonly containerCheckIntervalMs?: number | undefined;
  /**
   * Writes that would grow the tree beyond this size are rejected. A znode counts as its data, twice its path length,
   * its ACL and 500 bytes. The default is a quarter of the heap limit. The leader's value applies to all replicas. On
   * Redis the smallest configured value applies, or else the largest default.
   */
  readonly maxTreeBytes?: number | undefined;
  /**
   * The memory limit for this replica's watches. A watch counts as twice its path length plus 300 bytes. One connection
   * can use at most half of the limit. The default is a fifth of the heap limit.
   */
  readonly maxWatchBytes?: number | undefined;
  /**
   * The `digest` id of the superuser, who bypasses ACL checks: `user:` and the base64 SHA-1 of `user:password`, as in
   * the `id` from `digestAclEntry`. By default there is no superuser.
   */
  readonly superDigest?: string | undefined;
  /**
   * If false, creating a TTL znode is rejected, as in ZooKeeper by default. Existing TTL znodes still expire. The
   * default is true.
   */
  readonly extendedTypesEnabled?: boolean | undefined;
}

// The protocol encodes a session timeout as a signed 32-bit integer.
const TIMEOUT_RULE = makeNullable(createIntegerRule(1, 2 ** 31 - 1));
const POSITIVE_INTEGER_RULE = makeNullable(createIntegerRule(1));

const parseReplicaOptions = createOptionsParser('startReplica', {
  minSessionTimeoutMs: withDefault(TIMEOUT_RULE, 100),
  maxSessionTimeoutMs: withDefault(TIMEOUT_RULE, 600_000),
  containerCheckIntervalMs: withDefault(POSITIVE_INTEGER_RULE, 60_000),
  maxTreeBytes: POSITIVE_INTEGER_RULE,
  maxWatchBytes: withComputedDefault(POSITIVE_INTEGER_RULE, () => getHeapShareBytes(5)),
  // The message omits the value, which may be a plaintext password passed by mistake.
  superDigest: createPredicateRule<string>(
    (value) => typeof value === 'string' && /^[^:]+:[A-Za-z0-9+/]{27}=$/.test(value),
    'a user name, a colon and the base64 SHA-1 of user:password',
  ),
  extendedTypesEnabled: withDefault(BOOLEAN_RULE, true),
  ...RUNTIME_OPTION_RULES,
} satisfies OptionRules<ReplicaOptions>);

/** Validated {@link ReplicaOptions}, with the defaults applied. */
export type ReplicaSettings = Omit<ReturnType<typeof parseReplicaOptions>, keyof RuntimeOptions>;

export function resolveReplicaSettings(options: ReplicaOptions): ReplicaSettings {
  const settings = parseReplicaOptions(options);
  const { minSessionTimeoutMs: min, maxSessionTimeoutMs: max } = settings;
  if (min > max) {
    throw new BadArgumentsError(`The minimum session timeout (${min} ms) exceeds the maximum (${max} ms)`);
  }
  return settings;
}
