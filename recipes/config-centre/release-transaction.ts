import { NodeExistsError, NoNodeError, OutcomeUnknownError, type Operation } from 'quorate';
import { raceWithSignal } from '../../src/util/abort.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { pickGuardOption } from '../internal/arguments.ts';
import { ignoreErrors, isWriteRaceError } from '../internal/errors.ts';
import { getZnodeIfExists } from '../internal/znodes.ts';
import { applySchema } from './apply-schema.ts';
import { mergeLayers } from './config-values.ts';
import { createInvalidConfigError, ReleaseConflictError, type InvalidConfigError } from './errors.ts';
import { findRelease, listReleaseNumbers } from './history.ts';
import { validateNestingDepth } from './nesting-depth.ts';
import type { ConfigSettings } from './settings.ts';
import type { Release, ReleaseOptions } from './types.ts';
import {
  decodeHead,
  EMPTY_HEAD,
  encodeFields,
  getInstancesPath,
  getLatestRelease,
  getReleasePath,
  getReleasesPath,
  isNewerFormatError,
  type ConfigHead,
} from './znode-format.ts';

// One request contains up to three values: the history record's, and the head's canary and stable values.
const MAX_RELEASE_BYTES = 256 * 1024;
// The default timeout. It outlasts a session expiry, and keeps a release from committing long after the call.
const DEFAULT_TIMEOUT_IN_SESSION_TIMEOUTS = 3;

/** A release that has not been committed yet. */
export type PendingRelease = Pick<Release, 'kind' | 'value'> & Partial<Pick<Release, 'source' | 'labels'>>;

/** The head and the history, as read at the start of an attempt. */
export interface ReleaseState {
  readonly head: ConfigHead;
  /** Whether the head znode's data could not be decoded. `head` is then empty. */
  readonly isHeadCorrupt: boolean;
  /** The highest release number, or 0. */
  readonly latest: number;
  /** The release numbers in the history, newest first. */
  readonly retained: readonly number[];
  /** The head znode's version, if it exists. */
  readonly headVersion: number | undefined;
}

/** Builds the release from the current state. Called once for each attempt. */
export type ReleaseBuilder = (state: ReleaseState, signal: AbortSignal) => PendingRelease | Promise<PendingRelease>;

/** What a transaction waits for on its handle, subject to the caller's timeout and signal. */
export interface ReleaseContext {
  /** Settles when the handle's earlier releases have settled. */
  readonly previousReleases: Promise<unknown>;
  /** Resolves once the handle's value reflects every change that the client has seen. */
  catchUp(signal: AbortSignal): Promise<void>;
}

/** Commits one release at most once, across lost replies and session expiry. */
export class ReleaseTransaction {
  readonly #settings: ConfigSettings;
  readonly #buildRelease: ReleaseBuilder;
  readonly #options: ReleaseOptions;
  readonly #releaseId: string;
  #expectedLatest: number | undefined;
  /** The release number of the last attempt that received no reply. */
  #unconfirmedNumber: number | undefined;
  #isOutcomeUnknown = false;

  constructor(settings: ConfigSettings, buildRelease: ReleaseBuilder, options: ReleaseOptions) {
    this.#settings = settings;
    this.#buildRelease = buildRelease;
    this.#options = { ...options };
    this.#expectedLatest = options.ifLatest;
    this.#releaseId = settings.client.runtime.random.bytes(12).toString('hex');
  }

  /** Returns the number of the committed release. */
  async commit(context: ReleaseContext): Promise<number> {
    const { client, path } = this.#settings;
    const { timeoutMs = DEFAULT_TIMEOUT_IN_SESSION_TIMEOUTS * client.session.timeoutMs } = this.#options;
    try {
      return await retryAcrossSessions(client, path, { signal: this.#options.signal, timeoutMs }, async (signal) => {
        await raceWithSignal(context.previousReleases, signal);
        let number: number | undefined;
        while (number === undefined) number = await this.#tryCommit(signal);
        // The release has committed, even if reading it back fails.
        await context.catchUp(signal).catch(() => undefined);
        return number;
      });
    } catch (error) {
      throw this.#isOutcomeUnknown ? this.#createOutcomeUnknownError(error) : error;
    }
  }

  #createOutcomeUnknownError(cause: unknown): OutcomeUnknownError {
    const { path } = this.#settings;
    const message = `Release ${String(this.#unconfirmedNumber)} of ${path} was sent, but its outcome is unknown. Check the history before retrying.`;
    return new OutcomeUnknownError(message, { path, cause });
  }

  /** Returns the release number, or undefined if a concurrent write requires another attempt. */
  async #tryCommit(signal: AbortSignal): Promise<number | undefined> {
    const { client, path } = this.#settings;
    const state = await this.#readState(signal);
    const { latest } = state;
    const unconfirmedNumber = this.#unconfirmedNumber;
    if (unconfirmedNumber !== undefined && unconfirmedNumber <= latest) {
      const stored = await findRelease(client, path, unconfirmedNumber, signal);
      if (stored === undefined) {
        throw new NoNodeError(`Release ${unconfirmedNumber} of ${path} was trimmed from the history.`, { path });
      }
      if (stored.id === this.#releaseId) return unconfirmedNumber;
      this.#unconfirmedNumber = undefined;
    }
    this.#isOutcomeUnknown = false;
    if (this.#expectedLatest !== undefined && this.#expectedLatest !== latest) {
      throw new ReleaseConflictError(path, latest, `the latest release is ${latest}, expected ${this.#expectedLatest}`);
    }
    const release = await this.#buildRelease(state, signal);
    if (release.labels && state.isHeadCorrupt) {
      throw new ReleaseConflictError(
        path,
        latest,
        "the znode's data is corrupt, so publish a non-canary release first",
      );
    }
    // A value that is copied from an earlier release is valid only while no other release has committed.
    if (release.source !== undefined) this.#expectedLatest = latest;
    validateNestingDepth(path, release.value);
    if (release.labels) validateNestingDepth(path, state.head.value, 'The stable value, which a canary retains,');
    const operations = this.#buildOperations(release, state);
    if (release.kind !== 'withdraw') await this.#validateMergedValue(release.value, signal);
    if (state.retained.length === 0) await this.#createParentZnodes(signal);
    try {
      await client.multi(operations, { signal, ...pickGuardOption(this.#options) });
      return latest + 1;
    } catch (error) {
      if (error instanceof OutcomeUnknownError) {
        this.#unconfirmedNumber = latest + 1;
        this.#isOutcomeUnknown = true;
      }
      if (isWriteRaceError(error)) return;
      throw error;
    }
  }

  async #readState(signal: AbortSignal): Promise<ReleaseState> {
    const { client, path } = this.#settings;
    await client.sync(path, { signal });
    // The head is read first, so a release that commits between the two reads fails our version check.
    const [znode, retained] = await Promise.all([
      getZnodeIfExists(client, path, signal),
      listReleaseNumbers(client, path, signal),
    ]);
    let head = EMPTY_HEAD;
    let isHeadCorrupt = false;
    try {
      head = decodeHead(path, znode?.data.toString() ?? '');
    } catch (error) {
      if (isNewerFormatError(error as InvalidConfigError)) throw error;
      // A release repairs a corrupt head. But with no history, the path is probably mistyped and the data is foreign.
      if (retained.length === 0) {
        const message = `Cannot publish to ${path}: it contains data that is not a config release. To use this path, clear the znode's data first.`;
        throw new NodeExistsError(message, { path });
      }
      isHeadCorrupt = true;
    }
    const latest = Math.max(getLatestRelease(head), retained[0] ?? 0);
    return { head, isHeadCorrupt, retained, latest, headVersion: znode?.stat.version };
  }

  /** Validates what a reader with this schema would receive: `value` merged over the lower layers. */
  async #validateMergedValue(value: unknown, signal: AbortSignal): Promise<void> {
    const { client, layerPaths } = this.#settings;
    const readLayer = async (layerPath: string): Promise<unknown> => {
      const head = decodeHead(layerPath, (await getZnodeIfExists(client, layerPath, signal))?.data.toString() ?? '');
      validateNestingDepth(layerPath, head.value);
      return head.value;
    };
    const merged = mergeLayers([...(await Promise.all(layerPaths.slice(0, -1).map(readLayer))), value]);
    // Cloned because a schema may mutate its input.
    if (merged !== undefined) await raceWithSignal(applySchema(this.#settings, structuredClone(merged)), signal);
  }

  #buildOperations(release: PendingRelease, { head, latest, retained, headVersion = 0 }: ReleaseState): Operation[] {
    const { path, historyLimit } = this.#settings;
    const { author, note } = this.#options;
    const record = encodeFields({ id: this.#releaseId, author, note, ...release });
    const byteLength = Buffer.byteLength(record);
    if (byteLength > MAX_RELEASE_BYTES) {
      const message = `The release is ${byteLength} bytes as JSON, which exceeds the limit of ${MAX_RELEASE_BYTES} bytes`;
      throw createInvalidConfigError(path, message);
    }
    const { value, labels } = release;
    const versioned = { release: latest + 1, value };
    const nextHead: ConfigHead = labels ? { ...head, canary: { ...versioned, labels } } : versioned;
    const trimmed = retained.slice(historyLimit - 1);
    return [
      { op: 'set', path, data: encodeFields(nextHead), version: headVersion },
      { op: 'create', path: getReleasePath(path, versioned.release), data: record },
      ...trimmed.map((number): Operation => ({ op: 'delete', path: getReleasePath(path, number) })),
    ];
  }

  /** Only a publisher creates these, so that they never get a reader's default ACL. */
  async #createParentZnodes(signal: AbortSignal): Promise<void> {
    const { client, path } = this.#settings;
    for (const parentPath of [getInstancesPath(path), getReleasesPath(path)]) {
      await client
        .create(parentPath, '', { parents: true, signal, ...pickGuardOption(this.#options) })
        .catch(ignoreErrors(NodeExistsError));
    }
  }
}
