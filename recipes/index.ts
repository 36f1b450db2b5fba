/**
 * Coordination recipes. They use only the public client, so they behave the same on every backend.
 *
 * @module quorate/recipes
 */
export { configCentre } from './config-centre/config-centre.ts';
export { InvalidConfigError, ReleaseConflictError, type ConfigIssue } from './config-centre/errors.ts';
export type * from './config-centre/types.ts';
export { lock, type Lock } from './locks/lock.ts';
export { readWriteLock, type ReadWriteLock } from './locks/read-write-lock.ts';
export { semaphore, type Semaphore, type SemaphoreOptions } from './locks/semaphore.ts';
export { multiLock, type MultiHold, type MultiLock } from './locks/multi-lock.ts';
export { election, type Election, type Leader } from './leader/election.ts';
export { singleton, type Singleton, type SingletonOptions, type Slot } from './leader/singleton.ts';
export type { ScheduleOptions } from './leader/schedule.ts';
export type { Acquirable } from './locks/acquirable.ts';
export type { ContenderOptions, LockOptions } from './locks/lock-options.ts';
export type { Contender, WaitingLine } from './locks/contenders.ts';
export type { SharedHold } from './locks/derived-hold.ts';
export { SizeMismatchError } from './internal/errors.ts';
export { counter, type Counter } from './counters/counter.ts';
export { uniqueIds, type UniqueIds, type UniqueIdsOptions } from './counters/unique-ids.ts';
export type { ConsumeOptions } from './queue/consume-options.ts';
export type { Delivery } from './queue/job-delivery.ts';
export type { JobHandler } from './queue/job-runner.ts';
export type { Consumer } from './queue/consumer.ts';
export type { DeadLetterReason } from './queue/job-codec.ts';
export { QueueFullError, type PutOptions, type PutOutcome } from './queue/producer.ts';
export { queue, type DeadLetterListOptions, type DeadLetters, type Queue, type QueueOptions } from './queue/queue.ts';
export type { DeadLetter } from './queue/maintenance.ts';
export { barrier, type Barrier } from './barrier/barrier.ts';
export { doubleBarrier, type DoubleBarrier, type DoubleBarrierOptions } from './barrier/double-barrier.ts';
export { group, type Group, type GroupMember } from './discovery/group.ts';
export type { GroupOptions } from './discovery/member-registry.ts';
export type { Registration } from './discovery/persistent-node.ts';
export { service, type Service } from './discovery/service.ts';
export type { InstanceDetails, ServiceInstance } from './discovery/service-instance.ts';
export { partitioner, type Partitioner, type PartitionerOptions, type Shard } from './leader/partitioner.ts';
