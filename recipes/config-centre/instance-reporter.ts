import { NoNodeError, type Cancel, type Session } from 'quorate';
import { retryOnConnectionLoss } from '../../src/util/retry.ts';
import { ignoreErrors } from '../internal/errors.ts';
import { ProtectedEphemeralNode } from '../internal/protected-ephemeral-node.ts';
import type { ConfigState } from './config-watcher.ts';
import type { ConfigSettings } from './settings.ts';
import { encodeFields, getInstancesPath } from './znode-format.ts';

// Reports are writes, so they are delayed until a release has reached all readers, and jittered.
const MIN_DELAY_MS = 250;
const MAX_DELAY_MS = 1000;

interface ReportNode {
  readonly session: Session;
  readonly node: ProtectedEphemeralNode;
  readonly path: string;
  readonly text: string;
}

/**
 * Maintains one ephemeral znode under each layer, which reports the release that this instance uses. Unlike a
 * `PersistentNode`, it sets no watch and retries a rejected write only at the next change, since many readers have only
 * read permission.
 */
export class InstanceReporter {
  readonly #settings: ConfigSettings;
  readonly #reportsByLayer = new Map<string, ReportNode>();
  #state: ConfigState<unknown> | undefined;
  #isClosed = false;
  #cancelTimer: Cancel | undefined;
  #writeChain = Promise.resolve();

  constructor(settings: ConfigSettings) {
    this.#settings = settings;
  }

  updateState(state: ConfigState<unknown>): void {
    this.#state = state;
    if (state.isConnected && !this.#isClosed) this.#scheduleReconcile();
  }

  /** Deletes the reports, retrying until their session ends. */
  close(): Promise<void> {
    this.#isClosed = true;
    this.#cancelTimer?.();
    return this.#reconcileReports();
  }

  #scheduleReconcile(): void {
    const { clock, random } = this.#settings.client.runtime;
    const delayMs = MIN_DELAY_MS + random.fraction() * (MAX_DELAY_MS - MIN_DELAY_MS);
    this.#cancelTimer ??= clock.after(delayMs, () => void this.#reconcileReports());
  }

  #reconcileReports(): Promise<void> {
    const { client, layerPaths } = this.#settings;
    this.#cancelTimer = undefined;
    return (this.#writeChain = this.#writeChain.then(async () => {
      const { session } = client;
      for (const [index, layerPath] of layerPaths.entries()) {
        await this.#writeReport(layerPath, this.#encodeReport(index), session).catch((error: unknown) => {
          if (session.signal.aborted) return;
          client.runtime.logger.warn({ path: layerPath, err: error }, 'failed to write the config instance report');
        });
      }
    }));
  }

  /** Returns undefined if the layer should have no report. */
  #encodeReport(layerIndex: number): string | undefined {
    if (this.#state === undefined || this.#isClosed) return undefined;
    const { instance, labels } = this.#settings;
    const { accepted, rejection } = this.#state;
    const isRejecting = rejection !== undefined;
    if (accepted.headTexts?.[layerIndex] === '' && !isRejecting) return undefined;
    return encodeFields({ instance, labels, release: accepted.releases[layerIndex], isRejecting });
  }

  async #writeReport(layerPath: string, text: string | undefined, session: Session): Promise<void> {
    const { client } = this.#settings;
    const { signal } = session;
    const reports = this.#reportsByLayer;
    if (reports.get(layerPath)?.session.id !== session.id) reports.delete(layerPath);
    const existing = reports.get(layerPath);
    if (existing?.text === text) return;
    if (text === undefined) {
      reports.delete(layerPath);
      return existing?.node.remove();
    }
    if (existing) {
      const update = retryOnConnectionLoss(signal, () => client.set(existing.path, text, { signal }));
      if (await update.catch(ignoreErrors(NoNodeError))) return void reports.set(layerPath, { ...existing, text });
      reports.delete(layerPath);
    }
    const node = new ProtectedEphemeralNode(client, session, getInstancesPath(layerPath), 'instance-');
    try {
      reports.set(layerPath, { session, node, text, path: (await node.create(text, signal, false)).path });
    } catch (error) {
      await node.remove();
      // The parent znode is missing until the first release, which triggers another report.
      if (!(error instanceof NoNodeError)) throw error;
    }
  }
}
