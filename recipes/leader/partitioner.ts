import {
  BadArgumentsError,
  ClosedError,
  type Client,
  type Hold,
  type Stat,
  type WaitOptions,
  type Znode,
} from 'quorate';
import { combineLatest, distinctUntilChanged, map, Subject, takeUntil, type Observable } from 'rxjs';
import { joinPath } from '../../src/model/path.ts';
import { fromAbortSignal } from '../../src/util/observables.ts';
import { createIntegerRule } from '../../src/util/option-rules.ts';
import { waitUntilSettled } from '../../src/util/timers.ts';
import { createOptionsParser, makeRequired, type OptionRules } from '../../src/util/validate-options.ts';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { decodeMember, encodeMember } from '../discovery/group.ts';
import { generateMemberId, isShallowEqual, MEMBER_ID_RULE, MemberRegistry } from '../discovery/member-registry.ts';
import { validateClientAndPath, validateTask } from '../internal/arguments.ts';
import { createHandleClosedError, ignoreErrors, SizeMismatchError } from '../internal/errors.ts';
import { createLockNodeSpec } from '../locks/lock-nodes.ts';
import { LeaderSelector } from './leader-selector.ts';
import { getAssignedShards } from './shard-assignment.ts';
import { ShardElections } from './shard-elections.ts';

const MAX_SHARDS = 16_384;

/** Options of {@link partitioner}. */
export interface PartitionerOptions {
  /** The number of shards, at most 16,384. Every member must pass the same value. */
  readonly shards: number;
  /** The member id. A member that restarts with the same id is assigned the same shards. Random by default. */
  readonly id?: string | undefined;
}

const parsePartitionerOptions = createOptionsParser('partitioner', {
  shards: makeRequired(createIntegerRule(1, MAX_SHARDS)),
  id: MEMBER_ID_RULE,
} satisfies OptionRules<PartitionerOptions>);

/** A hold on a shard that this member owns. Its `signal` aborts when the shard is reassigned or may have been lost. */
export interface Shard extends Hold {
  /** The zero-based shard index. */
  readonly index: number;
}

/** One member of a group among which shards are distributed. */
export interface Partitioner extends AsyncDisposable {
  /**
   * Joins the group, and calls `task` for each shard that this member acquires. A shard is owned until its `signal`
   * aborts, even if the task returns earlier, and is handed over when the task has settled.
   *
   * Resolves when the partitioner or its client is closed. Leaves the group and rejects if `signal` aborts, if joining
   * exceeds `timeoutMs`, or if a task fails with a non-transient error while it owns its shard.
   */
  run(task: (shard: Shard) => unknown, options?: WaitOptions): Promise<void>;
  /** Leaves the group. Waits for the tasks for at most one session timeout. Idempotent. */
  close(): Promise<void>;
}

interface PartitionerMember {
  readonly id: string;
  readonly shardCount: number;
  readonly stat: Stat;
}

function decodePartitionerMember(znode: Znode, name: string): PartitionerMember | undefined {
  const member = decodeMember<{ shards?: unknown } | null | undefined>(znode, name);
  const shardCount = member?.data?.shards;
  return member && typeof shardCount === 'number' ? { id: member.id, shardCount, stat: znode.stat } : undefined;
}

/** Emits the shards assigned to `memberId`. It has none while its znode is missing or belongs to another session. */
function watchAssignedShards(
  client: Client,
  path: string,
  registry: MemberRegistry<PartitionerMember>,
  memberId: string,
  shardCount: number,
): Observable<number[]> {
  const getEligibleIds = (members: readonly PartitionerMember[]): string[] => {
    const { session } = client;
    const ownMember = members.find(({ id }) => id === memberId);
    if (session.signal.aborted || ownMember?.stat.ephemeralOwner !== session.id) return [];
    const oldestMember = members.reduce((a, b) => (b.stat.czxid < a.stat.czxid ? b : a));
    if (oldestMember.shardCount !== shardCount) {
      const message = `${path} is in use with ${oldestMember.shardCount} shards, but this partitioner has ${shardCount}. Stop all members before changing the shard count.`;
      throw new SizeMismatchError(message, { path });
    }
    return members.filter((member) => member.shardCount === shardCount).map(({ id }) => id);
  };
  return combineLatest([registry.members$, client.state$]).pipe(
    map(([members]) => getEligibleIds(members)),
    distinctUntilChanged(isShallowEqual),
    map((memberIds) => getAssignedShards(memberId, memberIds, shardCount)),
  );
}

/**
 * Distributes shards evenly among the processes that run it. No two members ever have `isHeld` true for the same shard,
 * and a shard is handed over only after its task has settled or its owner's session has ended.
 *
 * @example
 * await partitioner(client, '/ingest', { shards: 64 }).run((shard) => consume(shard.index, shard.signal));
 */
export function partitioner(client: Client, path: string, options: PartitionerOptions): Partitioner {
  validateClientAndPath('partitioner', client, path);
  const { shards, id = generateMemberId(client) } = parsePartitionerOptions(options);
  const closeController = new AbortController();
  let runPromise: Promise<void> | undefined;

  async function runMember(task: (shard: Shard) => unknown, waitOptions: WaitOptions): Promise<void> {
    const registry = new MemberRegistry(client, joinPath(path, 'members'), decodePartitionerMember, 0);
    const failure$ = new Subject<never>();
    const elections = new ShardElections(client.runtime.clock, async (index, signal) => {
      const spec = createLockNodeSpec(joinPath(path, `shards/${index}`), 'mutex', { data: id });
      await new LeaderSelector(client, spec)
        .run((term) => task(Object.assign(term, { index })), { signal })
        .catch((error: unknown) => signal.aborted || failure$.error(error));
    });
    const subscriptions = fromAbortSignal(closeController.signal).subscribe(() => void registry.close());
    try {
      const registrationPromise = registry.register(
        id,
        { shards },
        (data) => encodeMember(path, id, data),
        waitOptions,
      );
      if ((await registrationPromise.catch(ignoreErrors(ClosedError))) === undefined) return;
      if (waitOptions.signal) {
        subscriptions.add(fromAbortSignal(waitOptions.signal).subscribe((reason) => failure$.error(reason)));
      }
      await watchAssignedShards(client, path, registry, id, shards)
        .pipe(takeUntil(failure$), takeUntil(fromAbortSignal(closeController.signal)))
        .forEach((shardIndexes) => elections.setAssignedShards(shardIndexes));
    } finally {
      subscriptions.unsubscribe();
      await Promise.all([elections.close(), registry.close()]);
    }
  }

  const close = (): Promise<void> => {
    closeController.abort(createHandleClosedError(path));
    return waitUntilSettled(client.runtime.clock, runPromise, client.session.timeoutMs);
  };
  return {
    async run(task, waitOptions = {}) {
      validateTask(task, path);
      validateWaitOptions(waitOptions);
      closeController.signal.throwIfAborted();
      if (runPromise) {
        const message = `run is already in progress for ${path}. Create another handle for a second member.`;
        throw new BadArgumentsError(message, { path });
      }
      await (runPromise = runMember(task, waitOptions).finally(() => (runPromise = undefined)));
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}
