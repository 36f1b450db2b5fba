import { expect } from 'vitest';
import { readEntry } from '../../../src/replica/log-entry.ts';
import { SimulatedCluster, SILENCE_TIMEOUT_MS } from '../simulated-cluster.ts';
import { create } from '../../support/requests.ts';

export { SILENCE_TIMEOUT_MS };
export const LONG_WAIT_MS = 10 * SILENCE_TIMEOUT_MS;
/** Cluster settings that never purge the log, so a follower always catches up by DIFF. */
export const FULL_LOG_RETENTION = {
  options: { snapshotAfterBytes: 1e9 },
  limits: { segmentBytes: 2048, cacheBytes: 2048 },
};
/** Cluster settings that purge the log early, so a follower that lags needs a snapshot. */
export const SHORT_LOG_RETENTION = { options: { snapshotAfterBytes: 1024, retainSnapshots: 1 } };

/**
 * Starts an ensemble of production replicas with all simulator checks enabled. `a` leads, and election ties go to `a`,
 * then `b`, then `c`. `getSent(type, from, to)` returns the peer messages sent so far; each filter is optional.
 */
export async function startEnsemble(settings) {
  const cluster = new SimulatedCluster({ replicas: true, ...settings });
  const [a, b, c] = cluster.servers.filter(({ isVoter }) => isVoter).reverse();
  for (let [leader] = await cluster.waitForConvergence(); leader !== a; [leader] = await cluster.waitForConvergence())
    leader.kill();
  const messages = [];
  cluster.checks.onMessage = (endpoint, message) =>
    messages.push({ message, sender: endpoint.id, receiver: endpoint.other.id });
  const getSent = (type, from, to) =>
    messages
      .filter(({ sender, receiver }) => sender === (from?.id ?? sender) && receiver === (to?.id ?? receiver))
      .map(({ message }) => message)
      .filter((message) => message.type === (type ?? message.type));
  return {
    cluster,
    simulation: cluster.simulation,
    network: cluster.network,
    a,
    b,
    c,
    getSent,
    clearSent: () => messages.splice(0),
  };
}

/** Connects a client whose session timeout is longer than any scenario. */
export const connectClient = (server) => server.cluster.connect(server, { timeoutMs: 600_000 });
export const createNumberedPaths = (count, prefix = '/n') =>
  Array.from({ length: count }, (_, index) => `${prefix}${1000 + index}`);

/** Creates znodes through `server`, one batch per znode. */
export async function createZnodes(server, paths, data = '') {
  const client = await connectClient(server);
  for (const path of paths) expect(await client.call(create(path, { data }))).toMatchObject({ kind: 'created' });
}

/** Appends `count` entries, one batch each, in a cluster that runs without replicas. */
export async function appendEntries(cluster, server, count) {
  for (let index = 0; index < count; index++) await cluster.write(server, `n${index}`);
}

/** Partitions `leader` from its peers, and makes it log a create that no other server receives. */
export async function logOnIsolatedLeader(leader, path, data = '') {
  const client = await connectClient(leader);
  await leader.cluster.waitForConvergence();
  leader.cluster.partition([leader]);
  client.send(create(path, { data }));
  await leader.simulation.waitUntil(`${path} is logged`, () => isInDurableLog(leader, path));
}

/** Returns the sorted top-level paths in the tree of `server`, except `/zookeeper`. */
export const getPaths = (server) =>
  [...server.replica.tree.nodes.get('/').children]
    .filter((name) => name !== 'zookeeper')
    .map((name) => `/${name}`)
    .sort();
export const getZnode = (server, path) => server.replica.tree.nodes.get(path);

export function expectPathsOnAll(servers, paths) {
  expect(servers.map(getPaths)).toEqual(servers.map(() => paths));
}

/** Whether `path` is in the part of the log that would survive a power failure. */
export const isInDurableLog = (server, path) =>
  server.diskView.records?.some(({ bytes }) => bytes.includes(path)) === true;
export const getCurrentEpoch = (server) => server.diskView.state.currentEpoch;
export const toZxid = ({ epoch, counter }) => ({ epoch, counter });
export const listFiles = (server, kind) =>
  [...server.disk.files.keys()].filter((path) => path.includes(`/${kind}-`)).sort();
export const hasLogMessage = (server, text) =>
  server.simulation.trace.some((line) => line.includes(` ${server.id}: `) && line.includes(text));

/** Returns the committed commands, each with its size in bytes and the reference model's outcome. */
export const getCommittedCommands = ({ referenceLog, oracle }) =>
  referenceLog.entries.flatMap(({ submission }, index) =>
    submission
      ? { ...readEntry(submission.bytes), size: submission.bytes.length, outcome: oracle.states[index + 1].outcome }
      : [],
  );

/** Returns the endpoint that `server` has on its link to `peer`. */
export const getEndpoint = (server, peer) =>
  [...server.cluster.network.endpoints].find(({ id, other }) => id === server.id && other?.id === peer.id);

/** Sends the first half of `frame`, bypassing the protocol checks, which would fail to decode it. */
export function sendPartialFrame(endpoint, frame) {
  const { network } = endpoint;
  const { onFrame } = network;
  network.onFrame = () => {};
  endpoint.send([frame.subarray(0, frame.length >> 1)]);
  network.onFrame = onFrame;
}

/** Simulates a power failure on every server, then restarts them from their disks. */
export async function restartAll(cluster) {
  for (const server of cluster.servers) server.cutPower();
  cluster.network.heal();
  await cluster.waitForConvergence();
}

/** Advances virtual time until `promise` settles. */
export async function runUntilSettled(simulation, promise) {
  let isSettled = false;
  const markSettled = () => (isSettled = true);
  promise.then(markSettled, markSettled);
  await simulation.waitUntil('a promise settles', () => isSettled);
  return promise;
}
