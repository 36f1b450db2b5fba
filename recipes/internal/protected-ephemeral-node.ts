import { OutcomeUnknownError, type Client, type CreatedZnode, type Data, type Session } from 'quorate';
import { getNodeName, joinPath } from '../../src/model/path.ts';
import { deleteWithRetry, retryOnConnectionLoss } from '../../src/util/retry.ts';
import { getChildrenOrEmpty } from './znodes.ts';

/**
 * An ephemeral sequential znode of one session, created as by Curator's `withProtection()`: its name starts with a UUID,
 * by which it can be found if the reply to the create is lost.
 */
export class ProtectedEphemeralNode {
  readonly #client: Client;
  readonly #session: Session;
  readonly #parentPath: string;
  readonly #namePrefix: string;
  #created: CreatedZnode | undefined;
  #isCreateOutcomeUnknown = false;

  /** The znode is named `_c_<uuid>-<marker><sequence number>`. */
  constructor(client: Client, session: Session, parentPath: string, marker: string) {
    this.#client = client;
    this.#session = session;
    this.#parentPath = parentPath;
    const hex = client.runtime.random.bytes(16).toString('hex');
    this.#namePrefix = `_c_${hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')}-${marker}`;
  }

  /** Undefined until the znode is known to have been created. */
  get name(): string | undefined {
    return this.#created && getNodeName(this.#created.path);
  }

  /** Creates the znode exactly once. The first request is issued synchronously, so a caller can pipeline after it. */
  create(data: Data, signal: AbortSignal, parents: boolean | 'container' = 'container'): Promise<CreatedZnode> {
    const options = { ephemeral: true, sequential: true, parents, signal } as const;
    const pathPrefix = joinPath(this.#parentPath, this.#namePrefix);
    return retryOnConnectionLoss(signal, async () => {
      try {
        if (this.#isCreateOutcomeUnknown) this.#created = await this.#findByPrefix(signal);
        return (this.#created ??= await this.#client.createWithStat(pathPrefix, data, options));
      } catch (error) {
        this.#isCreateOutcomeUnknown ||= error instanceof OutcomeUnknownError;
        throw error;
      }
    });
  }

  /** Deletes the znode if it may have been created, retrying until the session ends. Never rejects. */
  async remove(): Promise<void> {
    const { signal } = this.#session;
    const { clock, logger } = this.#client.runtime;
    await deleteWithRetry(clock, signal, async () => {
      if (this.#isCreateOutcomeUnknown) this.#created ??= await this.#findByPrefix(signal);
      if (this.#created !== undefined) await this.#client.delete(this.#created.path, { signal });
    }).catch((error: unknown) =>
      logger.warn({ path: this.#parentPath, err: error }, 'failed to delete an unused ephemeral znode'),
    );
  }

  async #findByPrefix(signal: AbortSignal): Promise<CreatedZnode | undefined> {
    // After a reconnection, the new server may not have applied the create yet.
    await this.#client.sync(this.#parentPath, { signal });
    const names = await getChildrenOrEmpty(this.#client, this.#parentPath, signal);
    const ownName = names.find((name) => name.startsWith(this.#namePrefix));
    if (ownName === undefined) return undefined;
    const path = joinPath(this.#parentPath, ownName);
    const stat = await this.#client.exists(path, { signal });
    return stat && { path, stat };
  }
}
