import { describe } from 'vitest';
import { defineAsyncContextTests } from './async-context.ts';
import { defineBarrierTests } from './barrier.ts';
import { defineConfigCentreTests } from './config-centre.ts';
import { defineCounterTests, defineUniqueIdsTests } from './counter.ts';
import { createBackendTest } from './fixture.ts';
import { defineGroupTests, definePartitionerTests, defineServiceTests } from './group.ts';
import { defineHoldTests } from './holds.ts';
import { defineLockTests } from './lock.ts';
import { defineProtocolTests } from './protocol.ts';
import { defineQueueTests } from './queue.ts';
import { defineMultiLockTests } from './multi-lock.ts';
import { defineReadWriteLockTests } from './read-write-lock.ts';
import { defineSemaphoreTests } from './semaphore.ts';
import { defineElectionTests } from './election.ts';
import { defineSingletonTests } from './singleton.ts';
import { defineSessionTests } from './sessions.ts';
import { defineWatchTests } from './watches.ts';
import { defineZnodeTests } from './znodes.ts';

/** Defines the contract tests: the behaviour that the client and the recipes guarantee on every backend. */
export function describeBackend(name, startBackend) {
  describe(name, () => {
    const test = createBackendTest(startBackend);
    describe('znodes', () => defineZnodeTests(test));
    describe('protocol', () => defineProtocolTests(test));
    describe('sessions', () => defineSessionTests(test));
    describe('watches', () => defineWatchTests(test));
    describe('async context', () => defineAsyncContextTests(test));
    describe('holds', () => defineHoldTests(test));
    describe('lock', () => defineLockTests(test));
    describe('queue', () => defineQueueTests(test));
    describe('counter', () => defineCounterTests(test));
    describe('unique ids', () => defineUniqueIdsTests(test));
    describe('read-write lock', () => defineReadWriteLockTests(test));
    describe('semaphore', () => defineSemaphoreTests(test));
    describe('multi-lock', () => defineMultiLockTests(test));
    describe('election', () => defineElectionTests(test));
    describe('singleton', () => defineSingletonTests(test));
    describe('barriers', () => defineBarrierTests(test));
    describe('group', () => defineGroupTests(test));
    describe('service', () => defineServiceTests(test));
    describe('partitioner', () => definePartitionerTests(test));
    describe('config centre', () => defineConfigCentreTests(test));
  });
}
