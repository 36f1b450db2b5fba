// Rounds of load under faults. Each round ends with healing and a check, which keeps the tree and the history small.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { checkHistory, checkTreesEqual, CONNECTION_ERROR_CODES, formatViolations } from './check-history.ts';
import { ClientWorkload, WORKLOAD_ZNODES } from './client-workload.ts';
import { FAULTS, generateFaults, planStep } from './faults.ts';
import { getNowMs, isWrite, readTree } from './history.ts';
import { LockWorkers, WORKER_ZNODES } from './lock-workers.ts';
import { PeerProxy } from './peer-proxy.ts';
import { SeededRandom } from './seeded-random.ts';
import { connectToAny, getConnectionString, startServers, stopServers, sumField, waitUntilServing } from './servers.ts';
import { WAIT_TIMEOUT_MS } from './torture-run.ts';

const ZAB_OPTIONS = { silenceTimeoutMs: 750, syncTimeoutMs: 3000, snapshotAfterBytes: 16 * 1024, retainSnapshots: 1 };
const CLIENT_OPTIONS = { sessionTimeoutMs: 2000, timeoutMs: WAIT_TIMEOUT_MS };
const MAX_ROUND_MS = 30_000;
/** With fewer than these, the history is too sparse for a pass to be meaningful. */
const MIN_COUNTS_PER_STEP = { 'acknowledged writes': 5, reads: 2, 'lock acquisitions': 0.25 };
const STATIC_PATH = '/static';

class FaultScenario {
  counts = {};
  faultCounts = Object.fromEntries(FAULTS.map(({ name }) => [name, 0]));
  stepCount = 0;
  #run;
  #seed;
  #random;
  #faultSequence;
  #roundCount = 0;

  constructor(run, seed) {
    this.#run = run;
    this.#seed = seed;
    this.#random = new SeededRandom(seed);
    this.#faultSequence = generateFaults(this.#random);
  }

  async testEnsemble(serverCount, durationMs) {
    const proxy = new PeerProxy();
    const servers = await startServers(this.#run, serverCount, ZAB_OPTIONS, proxy);
    const staticTree = await retryWithClient(servers, createStaticTree);
    const endMs = getNowMs() + durationMs;
    for (let remainingRounds = Math.ceil(durationMs / MAX_ROUND_MS); remainingRounds > 0; remainingRounds--) {
      await this.#runRound({ servers, proxy, staticTree }, (endMs - getNowMs()) / remainingRounds);
    }
    await stopServers(servers);
    proxy.close();
    this.#addCounts({
      elections: sumField(servers, 'electionsWon'),
      'snapshot transfers': sumField(servers, 'generation'),
    });
  }

  async #runRound(ensemble, durationMs) {
    const run = this.#run;
    const { servers } = ensemble;
    const rootPath = `/round-${++this.#roundCount}`;
    const childPaths = [...WORKLOAD_ZNODES, ...WORKER_ZNODES].map((name) => `${rootPath}/${name}`);
    const znodes = [rootPath, ...childPaths].map((path) => ({ path }));
    await retryWithClient(servers, (client) => createIfMissing(client, znodes));
    const workers = new LockWorkers(run, getConnectionString(servers), rootPath, CLIENT_OPTIONS);
    // One client is pinned to each server, even to a deposed leader. The others fail over.
    const clients = await Promise.all([
      ...servers.map((server) => server.connect(CLIENT_OPTIONS)),
      ...[1, 2, 3].map(() => connectToAny(servers, CLIENT_OPTIONS)),
    ]);
    await run.waitUntil('the workers to connect', () => workers.areReady);
    const workload = new ClientWorkload(clients, rootPath, new SeededRandom(`${this.#seed} ${rootPath}`));
    run.evidence = { operations: workload.operations, guardedWrites: workers.operations, holds: workers.holds };

    const context = { ...ensemble, workers, workload };
    const endMs = getNowMs() + durationMs;
    do await this.#runStep(context, planStep(this.#random, this.#faultSequence, servers.length));
    while (getNowMs() < endMs);

    await waitUntilServing(run, servers);
    await this.#waitForRecovery(context);
    await Promise.all([workload.stop(), workers.stop()]);
    await Promise.all(clients.map((client) => client.close()));
    const operations = [...workload.operations, ...workers.operations];
    await this.#checkRound(context, rootPath, operations);
    await retryWithClient(servers, async (client) => {
      if (await client.exists(rootPath)) await client.delete(rootPath, { recursive: true });
    });
    this.#reportRound(context, operations);
  }

  async #runStep(context, { faults, durationMs, waitsForRecovery, cooldownMs }) {
    this.stepCount++;
    for (const { name, inject, targetOrder, targetsLeader } of faults) {
      const servers = targetOrder.map((index) => context.servers[index]);
      if (targetsLeader) servers.sort((a, b) => (b.status === 'leading') - (a.status === 'leading'));
      this.#run.logEvent(`${name} for ${durationMs} ms, target order ${servers.map(({ id }) => id)}`);
      inject({ ...context, servers });
      this.faultCounts[name]++;
    }
    const mustServe = waitsForRecovery && faults.length === 1 && !faults[0].losesQuorum;
    await Promise.all([delay(durationMs), mustServe && this.#waitForWrite(context, `during ${faults[0].name}`)]);
    this.#run.logEvent('healing');
    context.proxy.heal();
    await Promise.all(context.servers.map((server) => server.ensureRunning()));
    if (waitsForRecovery) await this.#waitForRecovery(context);
    await delay(cooldownMs);
  }

  async #waitForRecovery(context) {
    const startMs = getNowMs();
    await this.#waitForWrite(context, 'after healing');
    await this.#run.waitUntil('a lock acquisition after healing', () => context.workers.holds.at(-1)?.fromMs > startMs);
  }

  #waitForWrite({ workload }, phase) {
    const startMs = getNowMs();
    return this.#run.waitUntil(`a write to be acknowledged ${phase}`, () => workload.lastAcknowledgedStartMs > startMs);
  }

  async #checkRound({ servers, staticTree, workers: { holds } }, rootPath, operations) {
    const run = this.#run;
    await retryWithClient(servers, (client) =>
      run.waitUntil('the lock to be released', async () => (await client.children(`${rootPath}/lock`)).length === 0),
    );
    const trees = await Promise.all(servers.map((server) => server.readTree()));
    const getSubtree = (subtreePath) => trees[0].filter(({ path }) => `${path}/`.startsWith(`${subtreePath}/`));
    const violations = [
      ...checkHistory({ operations, holds, tree: getSubtree(rootPath) }),
      ...checkTreesEqual(trees),
      ...checkTreesEqual([staticTree, getSubtree(STATIC_PATH)]),
    ];
    Object.assign(run.evidence, { violations, trees });
    if (violations.length > 0) run.fail(formatViolations(violations));
    // No signal or partition may corrupt a file. Repair from peers would hide that from the checks above.
    const readLog = (name) => readFileSync(join(run.directory, `${name}.log`), 'utf8');
    const corrupted = servers.find(({ name }) => /corrupt/i.test(readLog(name)));
    if (corrupted) run.fail(`${corrupted.name} reported corrupt files. See ${corrupted.name}.log.`);
  }

  #reportRound({ servers, workers: { holds, expiredHolderCount } }, operations) {
    const writes = operations.filter(isWrite);
    const reads = operations.filter((operation) => !isWrite(operation));
    const countOutcome = (list, expected) => list.filter(({ outcome }) => outcome === expected).length;
    this.#addCounts({
      operations: operations.length,
      'acknowledged writes': countOutcome(writes, 'ok'),
      'rejected writes': countOutcome(writes, 'rejected'),
      'writes of unknown outcome': countOutcome(writes, 'unknown'),
      reads: countOutcome(reads, 'ok'),
      'lock acquisitions': holds.length,
      'holders paused until session expiry': expiredHolderCount,
      'rejected guarded writes': writes.filter(({ code }) => code === 'HOLD_LOST').length,
    });
    const totals = `${operations.length} operations, ${holds.length} lock acquisitions`;
    this.#run.printProgress(`Round ${this.#roundCount}, ${servers.length} servers: ${totals}`);
  }

  #addCounts(counts) {
    for (const [name, count] of Object.entries(counts)) this.counts[name] = (this.counts[name] ?? 0) + count;
  }
}

/**
 * Runs the idempotent `task` with a new client, and retries on a connection error. With timeouts this short, a busy
 * machine causes elections even between rounds.
 */
async function retryWithClient(servers, task) {
  for (;;) {
    await using client = await connectToAny(servers);
    try {
      return await task(client);
    } catch (error) {
      if (!CONNECTION_ERROR_CODES.includes(error.code)) throw error;
    }
  }
}

async function createIfMissing(client, znodes) {
  if (!(await client.exists(znodes[0].path))) await client.multi(znodes.map((znode) => ({ op: 'create', ...znode })));
}

/** Creates znodes that are never written again, so they survive only in snapshots, and make those span several chunks. */
async function createStaticTree(client) {
  const children = Array.from({ length: 12 }, (_, index) => ({
    path: `${STATIC_PATH}/${index}`,
    data: `${index} `.repeat(6000),
  }));
  await createIfMissing(client, [{ path: STATIC_PATH }, ...children]);
  return readTree(client, STATIC_PATH);
}

export async function runFaultScenario(run, { minutes = 0.5, servers, seed }) {
  const serverCounts = servers === undefined ? [3, 5] : [servers];
  run.printProgress(`Faults on ${serverCounts.join(' and ')} servers for ${minutes} minutes, with --seed ${seed}`);
  const scenario = new FaultScenario(run, seed);
  for (const count of serverCounts) await scenario.testEnsemble(count, (minutes * 60_000) / serverCounts.length);
  const { counts, faultCounts, stepCount } = scenario;
  for (const [name, minPerStep] of Object.entries(MIN_COUNTS_PER_STEP)) {
    if (counts[name] < minPerStep * stepCount) {
      run.fail(`Only ${counts[name]} ${name} in ${stepCount} steps; expected at least ${minPerStep} per step.`);
    }
  }
  return { ...counts, ...faultCounts };
}
