// The server records plain numbers on its hot path. They become Prometheus metrics only during a scrape.
import { getHeapStatistics } from 'node:v8';
import { Counter, Gauge, Registry, type Metric } from '@prometheus-io/client';
import { BUCKET_BOUNDS_MS, type DurationHistogram } from './duration-stats.ts';
import { collectMntrMetrics, MNTR_METRICS } from './mntr-metrics.ts';
import type { MetricsSource, ServerState } from './server-state.ts';

interface Sample {
  readonly metricName: string;
  readonly labels?: object;
  readonly value: number;
}

function createGauge(name: string, help: string, getValue: () => number): Metric {
  return new Gauge({
    name,
    help,
    registers: [],
    collect() {
      this.set(getValue());
    },
  });
}

function createCounter(name: string, help: string, getTotal: () => number): Metric {
  return new Counter({
    name,
    help,
    registers: [],
    collect() {
      this.reset();
      this.inc(getTotal());
    },
  });
}

/** The client's `Histogram` and `Summary` accept only single observations, so this implements their `get` directly. */
function createDistribution(name: string, help: string, type: 'histogram' | 'summary', values: Sample[]): Metric {
  return { name, get: () => ({ name, help, type, values }) } as unknown as Metric;
}

function createSumAndCount(name: string, sum: number, count: number): Sample[] {
  return [
    { metricName: `${name}_sum`, value: sum },
    { metricName: `${name}_count`, value: count },
  ];
}

/** Creates a histogram in seconds. */
function createHistogram(name: string, help: string, { buckets, totalMs, count }: DurationHistogram): Metric {
  let cumulativeCount = 0;
  const bucketSamples = [...BUCKET_BOUNDS_MS.map((ms) => ms / 1000), '+Inf'].map((le, index) => ({
    metricName: `${name}_bucket`,
    labels: { le },
    value: (cumulativeCount += buckets[index] ?? 0),
  }));
  const samples = [...bucketSamples, ...createSumAndCount(name, totalMs / 1000, count)];
  return createDistribution(name, help, 'histogram', samples);
}

function getCpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function createProcessMetrics(eventLoopDelays: DurationHistogram): Metric[] {
  const heap = getHeapStatistics();
  return [
    createHistogram('quorate_event_loop_delay_seconds', 'Event loop delay, sampled every 100 ms', eventLoopDelays),
    createCounter('process_cpu_seconds_total', 'User and system CPU time', getCpuSeconds),
    createGauge('process_resident_memory_bytes', 'Resident memory', () => process.memoryUsage.rss()),
    createGauge('process_start_time_seconds', 'Process start time', () => Math.round(performance.timeOrigin / 1000)),
    createGauge('nodejs_heap_size_used_bytes', 'Heap in use', () => heap.used_heap_size),
    createGauge('nodejs_heap_size_limit_bytes', 'Heap size limit', () => heap.heap_size_limit),
  ];
}

/** These have the names of ZooKeeper's Prometheus provider, so that existing dashboards keep working. */
async function createZooKeeperMetrics(state: ServerState): Promise<Metric[]> {
  return Object.entries(await collectMntrMetrics(state))
    .filter(([name]) => !name.endsWith('_fsynctime'))
    .map(([name, value]) => createGauge(name, MNTR_METRICS[name as keyof typeof MNTR_METRICS], () => value));
}

function createFsyncMetrics(fsyncs: DurationHistogram): Metric[] {
  const help = 'Time to write and sync the log';
  const summarySamples = createSumAndCount('fsynctime', fsyncs.totalMs, fsyncs.count);
  return [
    createHistogram('quorate_fsync_latency_seconds', help, fsyncs),
    createDistribution('fsynctime', `${help}, in milliseconds`, 'summary', summarySamples),
  ];
}

function createServerMetrics({ replica: { tree }, stats, installation }: ServerState): Metric[] {
  return [
    createGauge('quorate_epoch', 'Epoch of the last applied zxid; increases with each leader', () => tree.stamp.epoch),
    createGauge('quorate_zxid_counter', 'Counter of the last applied zxid, within its epoch', () => tree.stamp.counter),
    createGauge('quorate_tree_bytes', 'Size of the tree, as counted towards its limit', () => tree.bytes),
    createGauge('quorate_tree_limit_bytes', 'Tree size above which writes are rejected', () => tree.maxBytes),
    createHistogram('quorate_commit_latency_seconds', 'Time from receiving a write to its reply', stats.commitLatency),
    ...(installation ? createFsyncMetrics(installation.fsyncs) : []),
  ];
}

/**
 * Renders every metric in Prometheus's text format. Each scrape has its own registry, because the set of metrics depends
 * on the server's role and on whether it has started.
 */
export async function renderMetrics(source: MetricsSource): Promise<{ contentType: string; body: string }> {
  const { state, eventLoopDelays } = source;
  const status = state?.replica.status ?? 'unavailable';
  const metrics = [
    createGauge('quorate_serving', '1 if this server is connected to a quorum', () => Number(status !== 'unavailable')),
    createGauge('quorate_leader', '1 if this server is the leader', () => Number(status === 'leading')),
    ...(state ? [...createServerMetrics(state), ...(await createZooKeeperMetrics(state))] : []),
    ...createProcessMetrics(eventLoopDelays),
  ];
  const registry = new Registry();
  for (const metric of metrics) registry.registerMetric(metric);
  return { contentType: registry.contentType, body: await registry.metrics() };
}
