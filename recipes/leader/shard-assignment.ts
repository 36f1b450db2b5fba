import { createHash } from 'node:crypto';

/** A 32-bit integer hash: two rounds of xorshift and multiplication. */
function hashInt32(value: number): number {
  const firstRound = Math.imul(value ^ (value >>> 16), 0x7feb352d);
  const secondRound = Math.imul(firstRound ^ (firstRound >>> 15), 0x846ca68b);
  return secondRound ^ (secondRound >>> 16);
}

/**
 * Returns the shard indexes of `memberId`, by rendezvous hashing with bounded loads: each shard goes to the
 * highest-scoring member that has spare capacity. Loads differ by at most one, and a membership change moves few shards.
 *
 * Every member computes this independently, so the result is part of the stored format: if members disagreed, some
 * shards would have no owner.
 */
export function getAssignedShards(memberId: string, memberIds: readonly string[], shardCount: number): number[] {
  const members = memberIds.map((id) => ({
    id,
    seed: createHash('sha256').update(id, 'utf16le').digest().readInt32BE(),
    load: 0,
  }));
  const baseLoad = Math.floor(shardCount / memberIds.length);
  // The number of members that may still exceed `baseLoad` by one.
  let remainder = shardCount % memberIds.length;
  const assignedShards: number[] = [];
  for (let shard = 0; shard < shardCount && members.length > 0; shard++) {
    const salt = hashInt32(shard + 1);
    let owner = members[0] as (typeof members)[number];
    let highestScore = -Infinity;
    for (const member of members) {
      const score = member.load < baseLoad + Math.sign(remainder) ? hashInt32(member.seed ^ salt) : -Infinity;
      if (score <= highestScore) continue;
      owner = member;
      highestScore = score;
    }
    if (++owner.load > baseLoad) remainder--;
    if (owner.id === memberId) assignedShards.push(shard);
  }
  return assignedShards;
}
