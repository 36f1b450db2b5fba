import type { Client, WaitOptions, Znode } from 'quorate';
import type { Observable } from 'rxjs';
import { ANY_VALUE_RULE } from '../../src/util/option-rules.ts';
import { createOptionsParser, type OptionRules } from '../../src/util/validate-options.ts';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { validateClientAndPath } from '../internal/arguments.ts';
import { stringifyArgument } from '../internal/json.ts';
import { encodeVersionedJson, tryDecodeVersionedJson } from '../internal/versioned-json.ts';
import {
  escapeMemberId,
  generateMemberId,
  GROUP_OPTION_RULES,
  MEMBER_ID_RULE,
  MemberRegistry,
  type GroupOptions,
} from './member-registry.ts';
import type { Registration } from './persistent-node.ts';

const FORMAT_VERSION = 1;

/** One member of a group. */
export interface GroupMember<Data> {
  /** Any string of 1 to 512 characters. */
  readonly id: string;
  /** The JSON value from its `join` or latest `update`. Its type is not validated on read. */
  readonly data: Data;
}

/** A set of live processes. */
export interface Group<Data> extends AsyncDisposable {
  /** Emits the members in a stable order, on subscription and after each change. Fails only if the watch does, and completes on close. */
  readonly members$: Observable<readonly GroupMember<Data>[]>;
  /** Emits whether the list may be out of date: before it is loaded, while disconnected, during a grace period and after close. */
  readonly stale$: Observable<boolean>;
  /** Registers a member until the returned registration is closed. The id is random by default. */
  join(member: Partial<GroupMember<Data>>, options?: WaitOptions): Promise<Registration<Data>>;
  /** Closes this handle's registrations and completes its Observables. Takes at most 3 s. Idempotent. */
  close(): Promise<void>;
}

const parseGroupOptions = createOptionsParser('group', GROUP_OPTION_RULES);

const parseMember = createOptionsParser('join', {
  id: MEMBER_ID_RULE,
  data: ANY_VALUE_RULE,
} satisfies OptionRules<GroupMember<unknown>>);

export function encodeMember(path: string, id: string, data: unknown): string {
  return encodeVersionedJson(FORMAT_VERSION, { id, data }, (fields) =>
    stringifyArgument(path, fields, "A member's data must be JSON-serialisable", 1),
  );
}

/** Returns undefined unless `znode` is ephemeral and contains a member whose id corresponds to `name`. */
export function decodeMember<Data>(znode: Znode, name: string): GroupMember<Data> | undefined {
  const { id, data } = tryDecodeVersionedJson(FORMAT_VERSION, znode.data) ?? {};
  const isMember = typeof id === 'string' && escapeMemberId(id) === name;
  return isMember && znode.stat.ephemeralOwner !== 0n ? { id, data: data as Data } : undefined;
}

/**
 * Creates a handle for the group at `path`. A member is listed while its session is alive, and re-registers automatically
 * after a session expiry.
 *
 * @example
 * const workers = group(client, '/workers');
 * await workers.join({ id: hostname(), data: { zone: 'a' } });
 * workers.members$.subscribe((members) => console.log(members.length));
 */
export function group<Data = unknown>(client: Client, path: string, options: GroupOptions = {}): Group<Data> {
  validateClientAndPath('group', client, path);
  const registry = new MemberRegistry(client, path, decodeMember<Data>, parseGroupOptions(options).graceMs);
  const close = (): Promise<void> => registry.close();
  return {
    members$: registry.members$,
    stale$: registry.stale$,
    async join(member, waitOptions = {}) {
      const { id = generateMemberId(client), data } = parseMember(member);
      validateWaitOptions(waitOptions);
      return registry.register(id, data as Data, (value) => encodeMember(path, id, value), waitOptions);
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}
