import { NoNodeError, QuorateError, type ClientState } from 'quorate';
import { BehaviorSubject, combineLatest, defaultIfEmpty, defer, map, retry, Subscription, type Observable } from 'rxjs';
import { raceWithSignal } from '../../src/util/abort.ts';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { fromTimer } from '../../src/util/timers.ts';
import { exceedsMaxDepth } from '../internal/json-depth.ts';
import { applySchema } from './apply-schema.ts';
import { mergeLayers } from './config-values.ts';
import { DataLossDetector } from './data-loss-detector.ts';
import { deepFreeze } from './deep-freeze.ts';
import { createInvalidConfigError } from './errors.ts';
import { findRelease, listReleaseNumbers } from './history.ts';
import { validateNestingDepth } from './nesting-depth.ts';
import type { ConfigSettings } from './settings.ts';
import { decodeHead, encodeFields, selectRelease } from './znode-format.ts';

const WATCH_RETRY_MS = 1000;

/** A value that matches the schema, and its source. */
export interface AcceptedConfig<Output> {
  readonly value: Output;
  /** The merged layers as JSON, used to detect an unchanged value. Undefined for the defaults. */
  readonly inputJson: string | undefined;
  /** The release number of each layer. */
  readonly releases: readonly number[];
  /** The data of each layer's head znode. Undefined until some data has been accepted; `value` is then the defaults. */
  readonly headTexts: readonly string[] | undefined;
}

export interface ConfigState<Output> {
  readonly accepted: AcceptedConfig<Output>;
  /** Why the published value was rejected or can't be read. */
  readonly rejection: QuorateError | undefined;
  readonly isConnected: boolean;
  /** Whether every layer has been read from a server. */
  readonly hasRead: boolean;
}

type StateUpdate<Output> = Partial<ConfigState<Output>>;

/** Watches the layers, and keeps the last merged value that the schema accepted. */
export class ConfigWatcher<Output> {
  readonly #settings: ConfigSettings<Output>;
  readonly #defaults: Output;
  readonly #state: BehaviorSubject<ConfigState<Output>>;
  readonly #subscription = new Subscription();
  readonly #closeController = new AbortController();
  readonly #lossDetector = new DataLossDetector((path, release) => this.#isRollback(path, release));
  /** Applies client events in order, even though a schema may be asynchronous. */
  #updateChain = Promise.resolve();
  #latestHeadTexts: readonly string[] = [];
  #evaluatedHeadTexts: readonly string[] = [];
  /** Set while the layers can't be watched. */
  #watchError: QuorateError | undefined;
  /** Incremented at each change of the client's state. */
  #clientStateVersion = 0;

  constructor(settings: ConfigSettings<Output>, defaults: Output) {
    this.#settings = settings;
    this.#defaults = defaults;
    this.#state = new BehaviorSubject<ConfigState<Output>>({
      accepted: {
        value: defaults,
        inputJson: undefined,
        releases: settings.layerPaths.map(() => 0),
        headTexts: undefined,
      },
      rejection: undefined,
      isConnected: false,
      hasRead: false,
    });
  }

  get state(): ConfigState<Output> {
    return this.#state.value;
  }

  /** Completes on `close`. A later subscriber still receives the last state. */
  get state$(): Observable<ConfigState<Output>> {
    return defer(() => this.#state.pipe(defaultIfEmpty(this.state)));
  }

  /** Throws if a layer path is invalid. */
  start(): void {
    const { client, layerPaths } = this.#settings;
    const synced = this.#syncWithLeader();
    this.#updateChain = this.#updateChain.then(() => synced);
    this.#subscription.add(client.state$.subscribe((state) => this.#onClientState(state)));
    const watchHead = (path: string): Observable<string> =>
      client.watchData(path).pipe(map((znode) => znode?.data.toString() ?? ''));
    const headTexts$ = combineLatest(layerPaths.map(watchHead)).pipe(
      retry({ delay: (error: QuorateError) => this.#onWatchError(error) }),
    );
    this.#subscription.add(headTexts$.subscribe((headTexts) => this.#onHeadTexts(headTexts)));
    if (this.#watchError) throw this.#watchError;
  }

  /** Waits until `state` reflects every change that the client has seen. */
  async catchUp(signal: AbortSignal): Promise<void> {
    await this.#waitForWatches(signal);
    await raceWithSignal(this.#updateChain, signal);
  }

  /** Records the releases in the cache file, so that their absence from the servers counts as a loss. */
  recordCachedHeads(headTexts: readonly (string | undefined)[]): void {
    this.#settings.layerPaths.forEach((path, index) =>
      this.#lossDetector.recordCachedHead(path, headTexts[index] ?? ''),
    );
  }

  /** Accepts `headTexts` if they are valid and no data has been accepted yet. Returns whether some now has been. */
  async tryFallback(headTexts: readonly string[]): Promise<boolean> {
    const accepted = await this.#evaluateHeads(headTexts).catch(() => undefined);
    if (accepted) this.#enqueueUpdate(() => (this.state.accepted.headTexts ? {} : { accepted }));
    await this.#updateChain;
    return this.state.accepted.headTexts !== undefined;
  }

  /** For a new reader that rejects the published value: tries each layer's older releases, newest first. */
  async fallBackToHistory(signal: AbortSignal): Promise<void> {
    const { client, layerPaths } = this.#settings;
    const headTexts = this.#latestHeadTexts;
    for (const [index, path] of [...layerPaths.entries()].reverse()) {
      for (const release of await listReleaseNumbers(client, path, signal)) {
        const record = (await findRelease(client, path, release, signal))?.release;
        if (record === undefined || record.kind === 'canary' || exceedsMaxDepth(record.value)) continue;
        const candidate = headTexts.with(index, encodeFields({ release, value: record.value }));
        if (await raceWithSignal(this.tryFallback(candidate), signal)) return;
      }
    }
  }

  close(): void {
    this.#closeController.abort();
    this.#subscription.unsubscribe();
    this.#state.next({ ...this.state, isConnected: false });
    this.#state.complete();
  }

  /** Prevents a process that starts after a release from reading an older one on a lagging server. Never rejects. */
  async #syncWithLeader(): Promise<void> {
    const { client, path } = this.#settings;
    const { signal: closeSignal } = this.#closeController;
    const syncWatches = (signal: AbortSignal): Promise<unknown> =>
      client.sync(path, { signal }).then(() => this.#waitForWatches(signal));
    // Any non-transient error also fails the watches, which report it.
    await retryAcrossSessions(client, path, { signal: closeSignal }, syncWatches).catch(() => undefined);
  }

  async #isRollback(path: string, release: number): Promise<boolean> {
    const { client } = this.#settings;
    const stored = await retryAcrossSessions(client, path, { signal: this.#closeController.signal }, (signal) =>
      findRelease(client, path, release, signal),
    );
    return stored?.release.kind === 'rollback';
  }

  #waitForWatches(signal: AbortSignal): Promise<unknown> {
    const { client, layerPaths } = this.#settings;
    return waitForFirstValue(combineLatest(layerPaths.map((path) => client.watchData(path))), signal);
  }

  #onHeadTexts(headTexts: readonly string[]): void {
    this.#watchError = undefined;
    this.#latestHeadTexts = headTexts;
    this.#enqueueUpdate(() => this.#evaluateLatestHeads());
  }

  /** Returns the retry timer, since a missing permission or a reached watch limit may be temporary. */
  #onWatchError(error: QuorateError): Observable<void> {
    const { logger, clock } = this.#settings.client.runtime;
    if (this.#watchError?.message !== error.message) {
      logger.warn({ path: error.path, err: error }, 'failed to watch a config znode');
      this.#enqueueUpdate(() => ({ rejection: error }));
    }
    this.#watchError = error;
    return fromTimer(clock, WATCH_RETRY_MS);
  }

  /** A disconnection takes effect immediately, and a reconnection only after the releases that it delivered. */
  #onClientState(clientState: ClientState): void {
    const version = ++this.#clientStateVersion;
    if (clientState === 'connected') this.#enqueueUpdate(() => ({ isConnected: version === this.#clientStateVersion }));
    else this.#state.next({ ...this.state, isConnected: false });
  }

  #enqueueUpdate(computeUpdate: () => StateUpdate<Output> | Promise<StateUpdate<Output>>): void {
    this.#updateChain = this.#updateChain.then(async () => {
      const update = await computeUpdate();
      if (!this.#subscription.closed) this.#state.next({ ...this.state, ...update });
    });
  }

  /** Skips releases that were superseded while their update was queued. */
  async #evaluateLatestHeads(): Promise<StateUpdate<Output>> {
    if (this.#latestHeadTexts === this.#evaluatedHeadTexts) return {};
    this.#evaluatedHeadTexts = this.#latestHeadTexts;
    try {
      return { accepted: await this.#evaluateHeads(this.#latestHeadTexts), rejection: undefined, hasRead: true };
    } catch (error) {
      const { client, path } = this.#settings;
      const rejection =
        error instanceof QuorateError ? error : createInvalidConfigError(path, 'Validation failed unexpectedly', error);
      const message = error instanceof NoNodeError ? 'a config release is missing' : 'rejected an invalid config value';
      client.runtime.logger.warn({ path: rejection.path }, message);
      return { rejection, hasRead: true };
    }
  }

  /** Decodes, merges and validates the layers. Throws if the result is invalid, or a layer's release is lost. */
  async #evaluateHeads(headTexts: readonly string[]): Promise<AcceptedConfig<Output>> {
    const { layerPaths, labels } = this.#settings;
    const heads = new Map(
      layerPaths.map((layerPath, index) => [layerPath, decodeHead(layerPath, headTexts[index] ?? '')]),
    );
    await this.#lossDetector.validateHeads(heads);
    const layers = [...heads].map(([layerPath, head]) => {
      const layer = selectRelease(head, labels);
      validateNestingDepth(layerPath, layer.value);
      return layer;
    });
    const merged = mergeLayers(layers.map(({ value }) => value));
    const inputJson = merged === undefined ? undefined : JSON.stringify(merged);
    let { value } = this.state.accepted;
    if (inputJson !== this.state.accepted.inputJson) {
      value = inputJson === undefined ? this.#defaults : deepFreeze(await applySchema(this.#settings, merged));
    }
    for (const [layerPath, head] of heads) this.#lossDetector.recordHead(layerPath, head);
    return { value, inputJson, releases: layers.map(({ release }) => release), headTexts };
  }
}
