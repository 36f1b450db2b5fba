import { createIntegerRule, createEnumRule, createPredicateRule } from '../util/option-rules.ts';
import { validateInteger } from '../util/validate-integer.ts';
import { createOptionsParser, makeRequired, withDefault, type OptionRules } from '../util/validate-options.ts';
import { BadArgumentsError, QuorateError } from './error-base.ts';

/** The maximum server id. */
export const MAX_MEMBER_ID = 2 ** 31 - 1;

/** The maximum number of servers in an ensemble, including observers. */
export const MAX_MEMBERS = 255;

/** The maximum length of a member's address. */
const MAX_ADDRESS_LENGTH = 512;

/** The addresses and role of one server in an ensemble. */
export interface MemberOptions {
  /** The peer address, which other servers connect to: `host:port` for `tcp`. */
  readonly address: string;
  /** An observer serves clients but is not part of any quorum. The default is `voter`. */
  readonly role?: 'voter' | 'observer' | undefined;
  /** The client address, as `host:port`. It is used only in `/zookeeper/config`, which Curator reads. */
  readonly clientAddress?: string | undefined;
  /** The second port of a zoo.cfg server line. It is used only in `/zookeeper/config`. */
  readonly electionPort?: number | undefined;
}

/** Servers by id. A string is shorthand for a voter with that address. */
export type MembersById = Readonly<Record<number, string | MemberOptions>>;

/** One server of an ensemble. */
export interface Member extends MemberOptions {
  /** The server id, from 0 to 2^31 - 1. */
  readonly id: number;
  /** An observer serves clients but is not part of any quorum. */
  readonly role: 'voter' | 'observer';
}

/** The members of an ensemble at one version. */
export interface Membership {
  /** The zxid of the change that produced this membership, or 0 for the initial membership. */
  readonly version: bigint;
  /** The members, sorted by id. */
  readonly members: readonly Member[];
}

/** A membership change was rejected because too few of the new voters are connected and up to date. */
export class NoQuorumError extends QuorateError {
  readonly code = 'NO_QUORUM';
}

/** A membership change was rejected because another is in progress. Retry after that one has finished. */
export class ChangeInProgressError extends QuorateError {
  readonly code = 'CHANGE_IN_PROGRESS';
}

/** A server has stopped, because a membership change removed it from its ensemble. */
export class RemovedError extends QuorateError {
  readonly code = 'REMOVED';
}

/** Parses a server id from a number or a decimal string. `name` identifies the value in the error message. */
export function parseMemberId(name: string, id: unknown): number {
  return validateInteger(name, typeof id === 'string' && /^\d+$/.test(id) ? Number(id) : id, 0, MAX_MEMBER_ID);
}

// Whitespace is rejected because a newline would inject a line into /zookeeper/config.
const ADDRESS_RULE = createPredicateRule<string>(
  (value) => typeof value === 'string' && /^\S+$/.test(value) && value.length <= MAX_ADDRESS_LENGTH,
  `a string of 1 to ${MAX_ADDRESS_LENGTH} characters with no spaces`,
);

const MEMBER_RULES = {
  address: makeRequired(ADDRESS_RULE),
  role: withDefault(createEnumRule('voter', 'observer'), 'voter'),
  clientAddress: ADDRESS_RULE,
  electionPort: createIntegerRule(1, 65_535),
} satisfies OptionRules<MemberOptions>;

function parseMember(key: string, input: unknown): Member {
  const id = parseMemberId('The id of each member', key);
  const options = typeof input === 'string' ? { address: input } : input;
  const { address, role, clientAddress, electionPort } = createOptionsParser(`member ${id}`, MEMBER_RULES)(options);
  return {
    id,
    address,
    role,
    ...(clientAddress !== undefined && { clientAddress }),
    ...(electionPort !== undefined && { electionPort }),
  };
}

/** Validates each member individually. {@link validateEnsemble} checks the set as a whole. */
export function parseMembers(byId: MembersById): Member[] {
  const input: unknown = byId;
  if (typeof input !== 'object' || input === null || Symbol.iterator in input) {
    throw new BadArgumentsError("Members must be an object such as { 1: 'host:2888' }");
  }
  return Object.entries(input).map(([key, member]) => parseMember(key, member));
}

/** Checks the member count, that there is a voter, and that ids and addresses are unique. Sorts by id. */
export function validateEnsemble(members: readonly Member[]): Member[] {
  if (members.length > MAX_MEMBERS)
    throw new BadArgumentsError(`An ensemble has at most ${MAX_MEMBERS} members, got ${members.length}`);
  if (!members.some(({ role }) => role === 'voter')) throw new BadArgumentsError('The members must include a voter');
  for (const field of ['id', 'address'] as const) {
    const duplicate = members.find((member) => members.find((other) => other[field] === member[field]) !== member);
    if (duplicate) throw new BadArgumentsError(`Two members have the ${field} ${duplicate[field]}`);
  }
  return members.toSorted((a, b) => a.id - b.id);
}
