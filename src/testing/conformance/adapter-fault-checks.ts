import type { ReplicationAdapter } from '../../replication/adapter.ts';
import type { AdapterHarness, AdapterCheck } from './adapter-harness.ts';
import { ReferenceLog } from './reference-log.ts';
import type { MockReplica } from './mock-replica.ts';

/** Runs `task` while `replica` is disconnected, and reconnects it even if `task` throws. */
async function runWhileDisconnected(
  harness: AdapterHarness,
  replica: MockReplica,
  task: () => Promise<unknown>,
): Promise<void> {
  const reconnect = await harness.options.disconnect?.(harness.backend, replica.id);
  try {
    await task();
  } finally {
    await reconnect?.();
  }
}

/** Returns a check that runs `check` with the leader as `target`, and then with a follower. */
function repeatForEachRole(
  check: (harness: AdapterHarness, target: MockReplica, others: MockReplica[]) => Promise<void>,
): AdapterCheck {
  return async (harness) => {
    const replicas = await harness.openReplicas();
    for (const targetsLeader of [true, false]) {
      const leader = await harness.waitForLeader();
      const target = targetsLeader ? leader : (replicas.find((replica) => replica !== leader) as MockReplica);
      await harness.verifyReplication();
      await check(
        harness,
        target,
        replicas.filter((replica) => replica !== target),
      );
      await harness.verifyReplication();
    }
  };
}

/** The checks that each optional fault adds, by option name. */
export const ADAPTER_FAULT_CHECKS = {
  disconnect: {
    'a disconnected replica becomes unavailable, and catches up before it serves again': repeatForEachRole(
      async (harness, target, others) => {
        await harness.pipelineAppends([target], 4);
        await runWhileDisconnected(harness, target, async () => {
          target.append(harness.createEntries(3));
          await harness.waitUntil(`replica ${target.id} to be unavailable`, () => !target.isAvailable);
          target.append(harness.createEntries(3));
          await harness.commitWithSnapshots(await harness.waitForLeader(others), others);
          target.requiredLogIndex = harness.referenceLog.records.length;
          target.onAvailable = () => target.append(harness.createEntries(2));
        });
      },
    ),

    'brief disconnections during appends cause no gap and no duplicate': repeatForEachRole(
      async (harness, target, others) => {
        for (const roundCount of [1, 3, 9]) {
          await harness.waitUntilAvailable(target);
          await harness.pipelineAppends([target, ...others], 4);
          await runWhileDisconnected(harness, target, () => harness.pipelineAppends([target, ...others], roundCount));
          await harness.waitForOutcomes(await harness.pipelineAppends([target, ...others], 6));
        }
      },
    ),

    'a disconnected replica can close': async (harness) => {
      const [leader] = await harness.openReplicas();
      await runWhileDisconnected(harness, leader, async () => {
        await harness.pipelineAppends([leader], 3);
        await leader.close();
      });
      await harness.verifyReplication();
    },
  },

  loseReply: {
    'an append whose reply is lost commits at most once': repeatForEachRole(async (harness, target) => {
      await harness.options.loseReply?.(harness.backend, target.id);
      await harness.waitForOutcomes(await harness.pipelineAppends([target], 9));
    }),
  },

  loseNotification: {
    'a replica that misses a notification catches up without another append': repeatForEachRole(
      async (harness, target, [other]) => {
        await harness.options.loseNotification?.(harness.backend, target.id);
        await harness.commitEntries(other as MockReplica);
        await harness.waitForCatchUp();
      },
    ),
  },

  loseHistory: {
    'a lost history is reported as reset, and zxids still increase': async (harness) => {
      const replicas = await harness.openReplicas();
      await harness.commitWithSnapshots(replicas[0], replicas, 2);
      await harness.waitForCatchUp();
      harness.referenceLog = new ReferenceLog(harness.referenceLog);
      await harness.options.loseHistory?.(harness.backend);
      replicas[1].append(harness.createEntries(3));
      for (const replica of replicas) {
        await harness.waitUntil(
          `replica ${replica.id} to report reset`,
          () => replica.referenceLog === harness.referenceLog,
        );
      }
      await harness.verifyReplication();
      await replicas[2].close();
      await harness.openReplica(replicas[2].id);
      await harness.verifyReplication();
    },
  },

  breakDown: {
    'a replica that fails calls onFailure, and the others continue': async (harness) => {
      const [leader] = await harness.openReplicas();
      await harness.verifyReplication();
      leader.isFailureExpected = true;
      await harness.options.breakDown?.(harness.backend, leader.id);
      leader.append(harness.createEntries(3));
      await harness.waitUntil(`replica ${leader.id} to call onFailure`, () => leader.failure !== undefined);
      await leader.close();
      await harness.waitForLeader();
      await harness.verifyReplication();
    },
  },

  unusable: {
    'an unusable adapter rejects in open, and leaks nothing': async (harness) => {
      const adapter = (await harness.options.unusable?.(harness.backend)) as ReplicationAdapter;
      const status = await harness.waitUntilSettled('open to settle', harness.openWithAdapter(1, adapter));
      if (status === 'fulfilled') throw new Error('open resolved instead of rejecting');
      await harness.openReplicas();
      await harness.verifyReplication();
    },
  },
} satisfies Record<string, Record<string, AdapterCheck>>;
