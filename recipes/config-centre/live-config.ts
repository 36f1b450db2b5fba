import { isDeepStrictEqual } from 'node:util';
import {
  NoAuthError,
  NoNodeError,
  SessionExpiredError,
  type ClientState,
  type QuorateError,
  type WaitOptions,
} from 'quorate';
import { distinctUntilChanged, filter, firstValueFrom, from, map, merge, NEVER, type Observable } from 'rxjs';
import { raceWithSignal } from '../../src/util/abort.ts';
import { emitInSubscriberContext, runInRootContext } from '../../src/util/async-context.ts';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { retryOnConnectionLoss } from '../../src/util/retry.ts';
import { waitUntilSettled } from '../../src/util/timers.ts';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { createHandleClosedError, ignoreErrors } from '../internal/errors.ts';
import { cloneAsJson } from './config-json.ts';
import { diffValues } from './config-values.ts';
import { ConfigWatcher, type ConfigState } from './config-watcher.ts';
import { InvalidConfigError, ReleaseConflictError } from './errors.ts';
import { readHistory, readRelease } from './history.ts';
import { InstanceReporter } from './instance-reporter.ts';
import { LocalCache } from './local-cache.ts';
import { validateNestingDepth } from './nesting-depth.ts';
import { readInstances } from './read-instances.ts';
import { ReleaseTransaction, type ReleaseBuilder, type ReleaseState } from './release-transaction.ts';
import { validatePublishOptions, validateReleaseOptions, type ConfigSettings } from './settings.ts';
import type { ConfigCentre, ConfigChange, ConfigInstance, PublishOptions, Release, ReleaseOptions } from './types.ts';
import type { VersionedValue } from './znode-format.ts';

const isOffline = (state: ClientState): boolean => state === 'suspended' || state === 'expired';

/** The config centre's handle. Connects the watcher to the local cache and the reporter, and serializes releases. */
export class LiveConfig<Output> implements ConfigCentre<unknown, Output> {
  readonly value$: Observable<Output>;
  readonly stale$: Observable<boolean>;
  readonly rejected$: Observable<QuorateError>;
  readonly #settings: ConfigSettings<Output>;
  readonly #watcher: ConfigWatcher<Output>;
  readonly #cache: LocalCache | undefined;
  readonly #reporter: InstanceReporter | undefined;
  /** Emits while the client is not connected. */
  readonly #offline$: Observable<unknown>;
  #releaseChain: Promise<unknown> = Promise.resolve();
  #closePromise: Promise<void> | undefined;

  constructor(settings: ConfigSettings<Output>, defaults: Output) {
    this.#settings = settings;
    this.#watcher = new ConfigWatcher(settings, defaults);
    this.#cache = settings.cacheFile && new LocalCache(settings, settings.cacheFile);
    this.#reporter = settings.instance === false ? undefined : new InstanceReporter(settings);
    this.#offline$ = settings.client.state$.pipe(filter(isOffline));
    this.value$ = this.#selectState(({ accepted }) => accepted.value);
    this.stale$ = this.#selectState(({ isConnected, hasRead, rejection }) => !isConnected || !hasRead || !!rejection);
    this.rejected$ = this.#selectState(({ rejection }) => rejection).pipe(filter((error) => error !== undefined));
  }

  get value(): Output {
    return this.#watcher.state.accepted.value;
  }

  get release(): number {
    return this.#watcher.state.accepted.releases.at(-1) ?? 0;
  }

  /** Resolves once the layers have been read. With a valid local cache, also resolves when the client is offline. */
  async open(options: WaitOptions): Promise<void> {
    const { client, path } = this.#settings;
    const watcher = this.#watcher;
    const cachedHeadTexts = await this.#cache?.load();
    if (cachedHeadTexts) watcher.recordCachedHeads(cachedHeadTexts);
    const hasCache =
      !!cachedHeadTexts?.every((text) => text !== undefined) && (await watcher.tryFallback(cachedHeadTexts));
    runInRootContext(() => this.#startWatching());
    if (hasCache && isOffline(client.state)) return;
    try {
      await client.within(path, options, async (signal) => {
        await waitForFirstValue(merge(from(watcher.catchUp(signal)), hasCache ? this.#offline$ : NEVER), signal);
        if (watcher.state.accepted.headTexts !== undefined) return;
        // A history that is corrupt, or that this client may not read, must not prevent a reader from starting.
        await retryOnConnectionLoss(signal, () => watcher.fallBackToHistory(signal)).catch(
          ignoreErrors(InvalidConfigError, NoAuthError),
        );
        // After a data loss, a file from before a layer was added is closer to the last release than the defaults.
        if (cachedHeadTexts && watcher.state.rejection instanceof NoNodeError) {
          await raceWithSignal(watcher.tryFallback(cachedHeadTexts.map((text) => text ?? '')), signal);
        }
      });
    } catch (error) {
      if (!(hasCache && error instanceof SessionExpiredError)) throw error;
    }
    await this.#cache?.flushOrThrow();
  }

  select<T>(pick: (value: Output) => T): Observable<T> {
    return this.value$.pipe(
      map((value) => pick(value)),
      distinctUntilChanged<T>(isDeepStrictEqual),
    );
  }

  async publish(next: unknown, options: PublishOptions = {}): Promise<number> {
    validatePublishOptions(options, this.#settings.path);
    const value = cloneAsJson(this.#settings.path, next);
    const { canary, ...releaseOptions } = options;
    const labels = canary && { ...canary };
    return this.#commitRelease(releaseOptions, () => ({ kind: labels ? 'canary' : 'publish', value, labels }));
  }

  promote(options: ReleaseOptions = {}): Promise<number> {
    return this.#commitRelease(options, (state) => {
      const { release, value } = this.#requireCanary(state);
      return { kind: 'promote', value, source: release };
    });
  }

  withdraw(options: ReleaseOptions = {}): Promise<number> {
    return this.#commitRelease(options, (state) => {
      this.#requireCanary(state);
      return { kind: 'withdraw', value: state.head.value, source: state.head.release };
    });
  }

  rollback(release: number, options: ReleaseOptions = {}): Promise<number> {
    const { client, path } = this.#settings;
    return this.#commitRelease(options, async (_state, signal) => {
      const { value } = await readRelease(client, path, release, signal);
      return { kind: 'rollback', value, source: release };
    });
  }

  history(options: WaitOptions = {}): Promise<Release[]> {
    const { client, path } = this.#settings;
    return this.#readAfterSync(options, (signal) => readHistory(client, path, signal));
  }

  diff(older: number, newer: number, options: WaitOptions = {}): Promise<ConfigChange[]> {
    const { client, path } = this.#settings;
    return this.#readAfterSync(options, async (signal) => {
      const releases = await Promise.all([older, newer].map((number) => readRelease(client, path, number, signal)));
      for (const { number, value } of releases) validateNestingDepth(path, value, `Release ${number}`);
      return diffValues(releases[0]?.value, releases[1]?.value);
    });
  }

  instances(options: WaitOptions = {}): Promise<ConfigInstance[]> {
    const { client, path } = this.#settings;
    return this.#readAfterSync(options, (signal) => readInstances(client, path, signal));
  }

  close(): Promise<void> {
    if (this.#closePromise === undefined) {
      const reportsDeleted = this.#reporter?.close() ?? Promise.resolve();
      // An offline client doesn't wait: the reports are deleted after it reconnects.
      const deletedOrOffline = firstValueFrom(merge(from(reportsDeleted), this.#offline$));
      const { clock } = this.#settings.client.runtime;
      this.#closePromise = waitUntilSettled(clock, Promise.all([deletedOrOffline, this.#cache?.flush()]));
      this.#watcher.close();
    }
    return this.#closePromise;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #selectState<T>(selector: (state: ConfigState<Output>) => T): Observable<T> {
    return this.#watcher.state$.pipe(map(selector), distinctUntilChanged(), emitInSubscriberContext);
  }

  #startWatching(): void {
    const watcher = this.#watcher;
    const cache = this.#cache;
    if (cache) {
      const getTextsToSave = ({ accepted, rejection }: ConfigState<Output>): readonly string[] | undefined =>
        rejection instanceof NoNodeError ? undefined : accepted.headTexts;
      this.#selectState(getTextsToSave).subscribe((texts) => texts && cache.save(texts));
    }
    const clientSubscription = this.#settings.client.state$.subscribe({ complete: () => void this.close() });
    watcher.state$.subscribe({
      next: (state) => state.hasRead && this.#reporter?.updateState(state),
      complete: () => clientSubscription.unsubscribe(),
    });
    watcher.start();
  }

  #requireCanary({ head, latest }: ReleaseState): VersionedValue {
    if (head.canary) return head.canary;
    throw new ReleaseConflictError(this.#settings.path, latest, 'no canary release is active');
  }

  #throwIfClosed(): void {
    if (this.#closePromise) throw createHandleClosedError(this.#settings.path);
  }

  async #commitRelease(options: ReleaseOptions, buildRelease: ReleaseBuilder): Promise<number> {
    this.#throwIfClosed();
    validateReleaseOptions(options, this.#settings.path);
    const previousReleases = this.#releaseChain;
    const catchUp = (signal: AbortSignal): Promise<void> => this.#watcher.catchUp(signal);
    const commit = new ReleaseTransaction(this.#settings, buildRelease, options).commit({ previousReleases, catchUp });
    this.#releaseChain = Promise.allSettled([previousReleases, commit]).then(() => undefined);
    return commit;
  }

  async #readAfterSync<T>(options: WaitOptions, read: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { client, path } = this.#settings;
    validateWaitOptions(options);
    this.#throwIfClosed();
    return client.within(path, options, (signal) =>
      retryOnConnectionLoss(signal, async () => {
        await client.sync(path, { signal });
        return read(signal);
      }),
    );
  }
}
