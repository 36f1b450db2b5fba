import type { Member } from '../../model/membership.ts';
import { getFileDescriptorUsage } from '../../runtime/node/host.ts';
import type { DurationStats } from './duration-stats.ts';
import { getServerMode, getVersionLine, type ServerState } from './server-state.ts';

/** The help text of each `mntr` metric, by its ZooKeeper name. */
export const MNTR_METRICS = {
  avg_latency: 'Mean request latency, in milliseconds',
  max_latency: 'Maximum request latency, in milliseconds',
  min_latency: 'Minimum request latency, in milliseconds',
  packets_received: 'Requests received',
  packets_sent: 'Replies and watch events sent',
  num_alive_connections: 'Open client connections',
  connection_rejected: 'Connections rejected by a connection limit',
  outstanding_requests: 'Requests received that have no reply yet',
  znode_count: 'Znodes',
  watch_count: 'Watches set on this server',
  ephemerals_count: 'Ephemeral znodes',
  approximate_data_size: 'Bytes of paths, data and ACLs',
  global_sessions: 'Sessions in the whole ensemble',
  uptime: 'Milliseconds since this server took its current role',
  open_file_descriptor_count: 'Open file descriptors',
  max_file_descriptor_count: 'Limit on open file descriptors',
  quorum_size: 'Voters in the ensemble',
  leader_uptime: 'Milliseconds since this server became the leader',
  learners: 'Followers and observers connected to this leader',
  synced_followers: 'Followers that are up to date with this leader',
  synced_observers: 'Observers that are up to date with this leader',
  avg_fsynctime: 'Mean time to write and sync the log, in milliseconds',
  min_fsynctime: 'Minimum time to write and sync the log, in milliseconds',
  max_fsynctime: 'Maximum time to write and sync the log, in milliseconds',
  cnt_fsynctime: 'Synced writes to the log',
  sum_fsynctime: 'Total time spent writing and syncing the log, in milliseconds',
} as const;

/** Metrics that do not apply to a server are omitted. */
export type MntrMetrics = Partial<Record<keyof typeof MNTR_METRICS, number>>;

const PEER_STATES = { leader: 'leading', follower: 'following', observer: 'observing' };

/** ZooKeeper reports means to four decimal places and other times as integers, and parsers rely on that. */
const getRoundedMean = ({ averageMs }: DurationStats): number => Number(averageMs.toFixed(4));

function getEnsembleMetrics({ replica }: ServerState, uptime: number): MntrMetrics {
  const mode = getServerMode(replica);
  if (mode === 'standalone') return {};
  const { membership, followers } = replica;
  const getMemberIds = (role: Member['role']): number[] =>
    membership?.members.filter((member) => member.role === role).map(({ id }) => id) ?? [];
  const voters = getMemberIds('voter');
  if (mode !== 'leader') return { quorum_size: voters.length };
  const countSynced = (ids: readonly number[]): number =>
    followers?.filter(({ id, isUpToDate }) => isUpToDate && ids.includes(id)).length ?? 0;
  return {
    quorum_size: voters.length,
    leader_uptime: uptime,
    ...(followers && {
      learners: followers.length,
      synced_followers: countSynced(voters),
      synced_observers: countSynced(getMemberIds('observer')),
    }),
  };
}

function getFsyncMetrics(fsyncs: DurationStats): MntrMetrics {
  return {
    avg_fsynctime: getRoundedMean(fsyncs),
    min_fsynctime: Math.round(fsyncs.minMs),
    max_fsynctime: Math.round(fsyncs.maxMs),
    cnt_fsynctime: fsyncs.count,
    sum_fsynctime: Math.round(fsyncs.totalMs),
  };
}

/** Collects the current values, without traversing the znodes. */
export async function collectMntrMetrics(state: ServerState): Promise<MntrMetrics> {
  const files = await getFileDescriptorUsage();
  const { replica, stats, installation } = state;
  const { tree } = replica;
  const uptime = Math.round(replica.runtime.clock.monotonicMs() - state.roleSinceMs);
  return {
    avg_latency: getRoundedMean(stats.latency),
    max_latency: Math.round(stats.latency.maxMs),
    min_latency: Math.round(stats.latency.minMs),
    packets_received: stats.received,
    packets_sent: stats.sent,
    num_alive_connections: state.clients.size,
    connection_rejected: stats.rejectedConnections,
    outstanding_requests: stats.outstanding,
    znode_count: tree.nodes.size,
    watch_count: replica.watches.size,
    ephemerals_count: tree.ephemerals.reduce((sum, paths) => sum + paths.size, 0),
    approximate_data_size: tree.bytes,
    global_sessions: tree.sessions.size,
    uptime,
    ...(files && { open_file_descriptor_count: files.open, max_file_descriptor_count: files.max }),
    ...getEnsembleMetrics(state, uptime),
    ...(installation && getFsyncMetrics(installation.fsyncs)),
  };
}

/** Returns every field of `mntr`, for a server that is serving. */
export async function createMntrReport(state: ServerState): Promise<Record<string, string | number>> {
  const mode = getServerMode(state.replica);
  return {
    version: getVersionLine(),
    server_state: mode,
    ...(mode !== 'standalone' && { peer_state: `${PEER_STATES[mode]} - broadcast` }),
    ...(await collectMntrMetrics(state)),
  };
}
