import { BadArgumentsError } from '../model/error-base.ts';
import type { ReconfigRequest } from '../model/request.ts';
import type { Result } from '../model/result.ts';
import type { Stat } from '../model/stat.ts';
import { createArrayRule, createIntegerRule, createPredicateRule } from '../util/option-rules.ts';
import { createOptionsParser, withDefault, type OptionRules } from '../util/validate-options.ts';
import { decodeZnode, type Znode } from './results.ts';

/** A change to an ensemble's members: either `joining` and `leaving`, or `members`. */
export interface Reconfiguration {
  /** Servers to add, each as in zoo.cfg: `server.4=h4:2888:3888;2181`. A line with an existing id replaces that member. */
  readonly joining?: readonly string[] | undefined;
  /** The ids of servers to remove. */
  readonly leaving?: readonly number[] | undefined;
  /** Every server of the new ensemble, in the format of `joining`. */
  readonly members?: readonly string[] | undefined;
  /** The expected `version` of `/zookeeper/config`, which shows it in hexadecimal. A mismatch is a `BadVersionError`. */
  readonly version?: bigint | undefined;
}

const ANY_CONFIG_VERSION = -1n;

const SERVER_LINE_RULE = createPredicateRule<string>(
  (line) => typeof line === 'string' && line.includes('='),
  'a server line as in zoo.cfg, such as server.4=h4:2888:3888;2181',
);

const CONFIG_VERSION_RULE = createPredicateRule<bigint>(
  (version) => typeof version === 'bigint' && BigInt.asIntN(64, version) === version,
  'a 64-bit bigint, such as 0x100000000n',
);

const parseReconfiguration = createOptionsParser('reconfig', {
  joining: withDefault(createArrayRule(SERVER_LINE_RULE), []),
  leaving: withDefault(createArrayRule(createIntegerRule(0)), []),
  members: withDefault(createArrayRule(SERVER_LINE_RULE), []),
  version: withDefault(CONFIG_VERSION_RULE, ANY_CONFIG_VERSION),
} satisfies OptionRules<Reconfiguration>);

export function buildReconfigRequest(change: Reconfiguration): ReconfigRequest {
  const { joining, leaving, members, version } = parseReconfiguration(change);
  const isIncremental = joining.length + leaving.length > 0;
  const isFullReplacement = members.length > 0;
  if (isIncremental === isFullReplacement) {
    throw new BadArgumentsError('reconfig requires either members, or one or both of joining and leaving.');
  }
  return {
    op: 'reconfig',
    joining: joining.join(','),
    leaving: leaving.join(','),
    newMembers: members.join(','),
    fromVersion: version,
  };
}

/** Only a server executes a reconfig. An in-process replica just checks the permission, and replies `done`. */
export function decodeReconfigResult(result: Result<Stat>): Znode {
  if (result.kind !== 'done') return decodeZnode(result);
  throw new BadArgumentsError('reconfig requires a server. For an in-process replica, call its changeMembership.');
}
