import type { Client, TreeView, WaitOptions, Znode } from 'quorate';
import {
  combineLatest,
  defer,
  distinctUntilChanged,
  endWith,
  map,
  ReplaySubject,
  shareReplay,
  startWith,
  takeUntil,
  type Observable,
} from 'rxjs';
import { joinPath } from '../../src/model/path.ts';
import { emitInSubscriberContext, subscribeInRootContext } from '../../src/util/async-context.ts';
import { createIntegerRule, createStringRule } from '../../src/util/option-rules.ts';
import { withDefault, type OptionRules } from '../../src/util/validate-options.ts';
import { createHandleClosedError } from '../internal/errors.ts';
import { applyGracePeriod } from './grace-period.ts';
import { applyMemberChanges, EMPTY_MEMBER_LIST, type MemberChange, type MemberList } from './member-list.ts';
import { startPersistentNode, type Registration } from './persistent-node.ts';

const MAX_ID_LENGTH = 512;
// Matches the characters that are invalid in a znode name, the escape character, and the first dot of "." and "..".
const CHARACTERS_TO_ESCAPE = /[^ -~\u00a0-\ud7ff\uf900-\uffef]|[%/]|^\.(?=\.?$)/g;

/** Options of {@link group} and {@link service}. */
export interface GroupOptions {
  /**
   * If more than half of the members are removed within this time, as in a mass session expiry, they stay listed for up
   * to this much longer, and `stale$` is true. The default is 0.
   */
  readonly graceMs?: number | undefined;
}

export const GROUP_OPTION_RULES = { graceMs: withDefault(createIntegerRule(0), 0) } satisfies OptionRules<GroupOptions>;

export const MEMBER_ID_RULE = createStringRule(1, MAX_ID_LENGTH);

/** Returns the znode name for `id`. An id without special characters is unchanged, as in Curator. */
export function escapeMemberId(id: string): string {
  return id.replace(CHARACTERS_TO_ESCAPE, (codeUnit) => `%${codeUnit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function generateMemberId(client: Client): string {
  return client.runtime.random.bytes(16).toString('hex');
}

export function isShallowEqual<Item>(a: readonly Item[], b: readonly Item[]): boolean {
  return a.length === b.length && a.every((item, index) => item === b[index]);
}

/** Returns undefined for a znode that is not a valid member. */
type MemberDecoder<Member> = (znode: Znode, name: string) => Member | undefined;

/** Creates a stateful mapper from one subscription's tree views to member lists. It decodes only the changed znodes. */
function createMemberListMapper<Member>(
  path: string,
  decode: MemberDecoder<Member>,
): (view: TreeView, viewIndex: number) => MemberList<Member> {
  const childPrefix = joinPath(path, '');
  const isChild = (changedPath: string): boolean =>
    changedPath !== path && !changedPath.includes('/', childPrefix.length);
  let list: MemberList<Member> = EMPTY_MEMBER_LIST;
  return (view, viewIndex) => {
    const changedNames =
      viewIndex === 0
        ? (view.children(path) ?? [])
        : [...view.changed].filter(isChild).map((childPath) => childPath.slice(childPrefix.length));
    const changes = changedNames.map((name): MemberChange<Member> => {
      const znode = view.get(childPrefix + name);
      return [name, znode && decode(znode, name)];
    });
    return (list = applyMemberChanges(list, changes));
  };
}

/** Registers members under one path, and provides the live list of all members. It watches only while it has subscribers. */
export class MemberRegistry<Member> {
  readonly members$: Observable<readonly Member[]>;
  readonly stale$: Observable<boolean>;
  readonly #client: Client;
  readonly #path: string;
  readonly #closed$ = new ReplaySubject<void>(1);
  readonly #registrations = new Set<{ close(): Promise<void> }>();
  #isClosed = false;

  constructor(client: Client, path: string, decode: MemberDecoder<Member>, graceMs: number) {
    this.#client = client;
    this.#path = path;
    const visibleMembers$ = defer(() => client.watchTree(path).pipe(map(createMemberListMapper(path, decode)))).pipe(
      applyGracePeriod(client.runtime.clock, graceMs),
      subscribeInRootContext,
      shareReplay({ bufferSize: 1, refCount: true }),
    );
    this.members$ = visibleMembers$.pipe(
      map(({ members }) => members),
      distinctUntilChanged(isShallowEqual),
      map((members) => Object.freeze([...members])),
      takeUntil(this.#closed$),
      emitInSubscriberContext,
    );
    this.stale$ = combineLatest([visibleMembers$, client.state$]).pipe(
      map(([{ isInGracePeriod }, state]) => isInGracePeriod || state !== 'connected'),
      startWith(true),
      takeUntil(this.#closed$),
      endWith(true),
      distinctUntilChanged(),
      emitInSubscriberContext,
    );
  }

  throwIfClosed(): void {
    if (this.#isClosed) throw createHandleClosedError(this.#path);
  }

  async register<Value>(
    id: string,
    value: Value,
    encode: (value: Value) => string,
    options: WaitOptions = {},
  ): Promise<Registration<Value>> {
    this.throwIfClosed();
    const memberPath = joinPath(this.#path, escapeMemberId(id));
    return startPersistentNode(this.#client, memberPath, value, encode, options, (registration) => {
      this.#registrations.add(registration);
      registration.isRegistered$
        .pipe(subscribeInRootContext)
        .subscribe({ complete: () => this.#registrations.delete(registration) });
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#closed$.next();
    await Promise.all([...this.#registrations].map((registration) => registration.close()));
  }
}
