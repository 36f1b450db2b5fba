import { isDeepStrictEqual } from 'node:util';
import { toError } from '../../model/error-base.ts';
import { BadVersionError } from '../../model/errors.ts';
import { MAX_ENTRY_BYTES } from '../../replication/adapter.ts';
import type { AdapterCheck } from './adapter-harness.ts';

const MAX_CHUNK_BYTES = 4 * 1024 * 1024;

/** The checks that need no fault. In every check, the mock replicas also verify each delivery against the contract. */
export const ADAPTER_CHECKS: Readonly<Record<string, AdapterCheck>> = {
  'entries commit in order and once each, with the same zxids and times on every replica': async (harness) => {
    const replicas = await harness.openReplicas();
    for (const replica of replicas) await harness.waitForOutcomes(await harness.pipelineAppends([replica], 12));
    await harness.waitForOutcomes(await harness.pipelineAppends(replicas, 40));
    await harness.verifyReplication();
  },

  'entries of 1 byte to 2 MiB are replicated, as are 10,000 in one append': async (harness) => {
    const [leader, follower] = await harness.openReplicas();
    const lengths = [1, MAX_ENTRY_BYTES, 65_535, MAX_ENTRY_BYTES, 65_536, MAX_ENTRY_BYTES];
    await harness.commitEntries(follower, () => harness.createEntries(lengths.length, (index) => lengths[index] ?? 1));
    await harness.commitEntries(leader, () => harness.createEntries(10_000, () => 16));
    await harness.waitForCatchUp();
  },

  'equal entries are not deduplicated': async (harness) => {
    const [, follower] = await harness.openReplicas();
    const createEqualEntries = (): Uint8Array[] => [1, 2, 3].map(() => Buffer.from('the same'));
    await harness.commitEntries(follower, createEqualEntries);
    await harness.commitEntries(follower, createEqualEntries);
    await harness.verifyReplication();
  },

  'a sink may append from inside its methods': async (harness) => {
    const replicas = [await harness.openReplica(1), await harness.openReplica(2), await harness.openReplica(3)];
    let nestedAppendCount = 0;
    for (const replica of replicas) {
      replica.onAvailable = () => replica.append(harness.createEntries(2));
      replica.onBatch = () => {
        if (nestedAppendCount++ < 30) replica.append(harness.createEntries(2));
      };
    }
    await harness.verifyReplication();
    await harness.waitForOutcomes(replicas.map(({ period }) => period?.submissions ?? []));
    await harness.waitForCatchUp();
  },

  'when the leader closes, another replica becomes leader': async (harness) => {
    const [leader, ...others] = await harness.openReplicas();
    await harness.pipelineAppends([leader, ...others], 6);
    const closing = leader.close();
    const [appends] = await Promise.all([harness.pipelineAppends(others, 12), closing]);
    await harness.waitForLeader();
    await harness.waitForOutcomes(appends);
    await harness.verifyReplication();
  },

  'close stops delivery immediately, and is idempotent': async (harness) => {
    const [leader, follower, other] = await harness.openReplicas();
    for (const replica of [follower, leader]) {
      await harness.pipelineAppends([replica, other], 4);
      const closing = replica.close();
      replica.append(harness.createEntries(1));
      await Promise.all([closing, replica.close()]);
      await replica.close();
      await harness.verifyReplication();
      await harness.waitUntilAvailable(await harness.openReplica(replica.id));
    }
  },

  'a joining replica receives all committed entries before it becomes available': async (harness) => {
    const [leader, follower, stopped] = await harness.openReplicas();
    await harness.commitEntries(stopped);
    await stopped.close();
    await harness.waitForOutcomes(await harness.pipelineAppends([leader, follower], 20));
    const [restarted, appends] = await Promise.all([
      harness.openReplica(stopped.id),
      harness.pipelineAppends([leader, follower], 20),
    ]);
    await harness.waitUntilAvailable(restarted);
    await harness.waitForOutcomes(appends);
    await harness.verifyReplication();
  },

  'a replica that joins after compaction receives a complete snapshot and the entries after it': async (harness) => {
    const [leader, , stopped] = await harness.openReplicas();
    await stopped.close();
    await harness.commitWithSnapshots(leader);
    await Promise.all([
      harness.openReplica(stopped.id),
      harness.commitWithSnapshots(leader, harness.runningReplicas, 2),
    ]);
    await harness.verifyReplication();
  },

  'a snapshot may have chunks of 4 MiB': async (harness) => {
    const [leader, , stopped] = await harness.openReplicas();
    await stopped.close();
    await harness.commitEntries(leader, () => harness.createEntries(20, () => 2000));
    harness.snapshots.chunkLengths = [MAX_CHUNK_BYTES, 1, MAX_CHUNK_BYTES];
    await harness.commitWithSnapshots(leader, harness.runningReplicas, 1);
    await harness.sleep();
    await harness.openReplica(stopped.id);
    await harness.verifyReplication();
  },

  'the log survives a restart of all replicas': async (harness) => {
    for (const hasSnapshots of [false, true]) {
      const [leader] = await harness.openReplicas();
      await (hasSnapshots
        ? harness.commitWithSnapshots(leader, harness.runningReplicas, 3)
        : harness.verifyReplication());
      await harness.pipelineAppends(harness.runningReplicas, 2);
      await Promise.all(harness.runningReplicas.map((replica) => replica.close()));
    }
    await harness.openReplicas();
    await harness.verifyReplication();
  },

  'a membership, if the log has one, changes at the same zxid on every replica, and only from its current version':
    async (harness) => {
      const [leader, follower, stopped] = await harness.openReplicas();
      await harness.verifyReplication();
      const control = follower.log.membership;
      if (!control) return;
      const original = follower.membership;
      if (!original) throw new Error(`replica ${follower.id} never received onMembership`);
      if (!original.members.some(({ id }) => id === control.id))
        throw new Error(`membership.id ${control.id} is not in the member list`);
      await stopped.close();
      const members = original.members.map((member) => ({ ...member, clientAddress: `host-${member.id}:2181` }));
      await Promise.all([
        harness.withTimeout('the membership change', control.change(members, original.version)),
        harness.pipelineAppends([leader], 9),
      ]);
      if (!isDeepStrictEqual(follower.membership?.members, members)) {
        throw new Error('change resolved before the sink received the new members');
      }
      const staleChangeError = await harness.withTimeout(
        'the membership change',
        control.change(original.members, original.version).catch(toError),
      );
      if (!(staleChangeError instanceof BadVersionError))
        throw new Error('a change from a stale version did not reject with BadVersionError');
      await harness.commitWithSnapshots(leader);
      await harness.openReplica(stopped.id);
      await harness.verifyReplication();
      const staleReplica = harness.runningReplicas.find(
        ({ membership }) => !isDeepStrictEqual(membership?.members, members),
      );
      if (staleReplica) throw new Error(`replica ${staleReplica.id} did not receive the membership change`);
    },
};
