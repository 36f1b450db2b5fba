/**
 * Utilities for your own tests, under any test runner: an in-memory cluster with a virtual clock and fault injection, and
 * the conformance suites for adapters and transports.
 *
 * @module quorate/testing
 */
export {
  testCluster,
  type Leftovers,
  type PartitionOptions,
  type StartOptions,
  type TestCluster,
  type TestClusterOptions,
} from './test-cluster.ts';
export { seededRandom } from './seeded-random.ts';
export type { SentRequest } from './sent-request.ts';
export { VirtualClock } from './virtual-clock.ts';
export { adapterConformance } from './conformance/adapter-conformance.ts';
export type { AdapterConformanceOptions } from './conformance/adapter-options.ts';
export type { ConformanceCheck, ConformanceOptions } from './conformance/harness.ts';
export { transportConformance, type TransportConformanceOptions } from './conformance/transport-conformance.ts';
