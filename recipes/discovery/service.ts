import type { Client, WaitOptions } from 'quorate';
import { filter, type Observable, type Subscription } from 'rxjs';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { createOptionsParser } from '../../src/util/validate-options.ts';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { validateClientAndPath } from '../internal/arguments.ts';
import { generateMemberId, GROUP_OPTION_RULES, MemberRegistry, type GroupOptions } from './member-registry.ts';
import type { Registration } from './persistent-node.ts';
import {
  decodeInstance,
  encodeInstance,
  parseInstance,
  type InstanceDetails,
  type ServiceInstance,
} from './service-instance.ts';

/** Registers and discovers the instances of one service. */
export interface Service<Payload> extends AsyncDisposable {
  /** Emits the instances in a stable order, on subscription and after each change. Fails only if the watch does, and completes on close. */
  readonly instances$: Observable<readonly ServiceInstance<Payload>[]>;
  /** Emits whether the list may be out of date: before it is loaded, while disconnected, during a grace period and after close. */
  readonly stale$: Observable<boolean>;
  /** Registers an instance until the returned registration is closed. The id is random by default. */
  register(
    instance: InstanceDetails<Payload> & Partial<ServiceInstance<Payload>>,
    options?: WaitOptions,
  ): Promise<Registration<InstanceDetails<Payload>>>;
  /** Selects an instance round-robin from the last known list. Waits while that list is empty. */
  pick(options?: WaitOptions): Promise<ServiceInstance<Payload>>;
  /** Closes this handle's registrations, completes its Observables and rejects pending calls. Takes at most 3 s. Idempotent. */
  close(): Promise<void>;
}

const parseServiceOptions = createOptionsParser('service', GROUP_OPTION_RULES);

/**
 * Creates a handle for the service at `path`, which is Curator's base path followed by the service name. An instance
 * re-registers automatically after a session expiry or the deletion of its znode.
 *
 * @example
 * await service(client, '/services/api').register({ address: '10.0.0.7', port: 8080 });
 * const { address, port } = await service(client, '/services/api').pick({ timeoutMs: 5000 });
 */
export function service<Payload = unknown>(client: Client, path: string, options: GroupOptions = {}): Service<Payload> {
  validateClientAndPath('service', client, path);
  const registry = new MemberRegistry(client, path, decodeInstance<Payload>, parseServiceOptions(options).graceMs);
  const nonEmptyInstances$ = registry.members$.pipe(filter((instances) => instances.length > 0));
  const close = (): Promise<void> => registry.close();
  let cacheSubscription: Subscription | undefined;
  let cachedInstances: readonly ServiceInstance<Payload>[] = [];
  const clearCache = (): void => void (cachedInstances = []);
  // A random start keeps processes that start together from all picking the same instance first.
  let roundRobinIndex = Math.floor(client.runtime.random.fraction() * 2 ** 30);
  return {
    instances$: registry.members$,
    stale$: registry.stale$,
    async register(instance, waitOptions = {}) {
      const { id = generateMemberId(client) } = parseInstance(instance, path);
      validateWaitOptions(waitOptions);
      const registeredAtMs = client.runtime.clock.wallMs();
      const encode = (details: InstanceDetails<Payload>): string => encodeInstance(path, id, registeredAtMs, details);
      return registry.register<InstanceDetails<Payload>>(id, instance, encode, waitOptions);
    },
    async pick(waitOptions = {}) {
      registry.throwIfClosed();
      validateWaitOptions(waitOptions);
      waitOptions.signal?.throwIfAborted();
      if (cacheSubscription?.closed ?? true) {
        cacheSubscription = registry.members$.subscribe({
          next: (instances) => (cachedInstances = instances),
          error: clearCache,
          complete: clearCache,
        });
      }
      const instances =
        cachedInstances.length > 0
          ? cachedInstances
          : await retryAcrossSessions(client, path, waitOptions, (signal) =>
              waitForFirstValue(nonEmptyInstances$, signal),
            );
      return instances[roundRobinIndex++ % instances.length] as ServiceInstance<Payload>;
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}
