import { BadArgumentsError, type TextFile } from 'quorate';
import { isRecord } from '../internal/json.ts';
import type { ConfigSettings } from './settings.ts';
import { decodeFields, encodeFields } from './znode-format.ts';

/** The `copy` file: the data of each layer's head znode, as of the last accepted value. */
export class LocalCache {
  readonly #settings: ConfigSettings;
  readonly #file: TextFile;
  #pendingText: string | undefined;
  #writtenText: string | undefined;
  #writeChain = Promise.resolve();
  #writeError: unknown;

  constructor(settings: ConfigSettings, file: TextFile) {
    this.#settings = settings;
    this.#file = file;
  }

  /** Returns the head data of each layer that the file has, or undefined if the file is missing or unreadable. */
  async load(): Promise<(string | undefined)[] | undefined> {
    const { client, path, layerPaths } = this.#settings;
    try {
      this.#writtenText = await this.#file.read();
      if (this.#writtenText === undefined) return undefined;
      const { znodes } = decodeFields(path, this.#writtenText);
      const headTexts = layerPaths.map((layerPath) => (isRecord(znodes) ? znodes[layerPath] : undefined));
      if (headTexts.some((text) => typeof text !== 'string')) {
        client.runtime.logger.warn({ path }, 'the config cache file lacks one of the layer paths');
      }
      return headTexts.map((text) => (typeof text === 'string' ? text : undefined));
    } catch (error) {
      client.runtime.logger.warn({ path, err: error }, 'failed to read the config cache file');
    }
    return undefined;
  }

  /** Queues a write. Writes run one at a time, and one that is superseded before it starts is skipped. */
  save(headTexts: readonly string[]): void {
    const { client, path, layerPaths } = this.#settings;
    const znodes = Object.fromEntries(layerPaths.map((layerPath, index) => [layerPath, headTexts[index]]));
    this.#pendingText = encodeFields({ znodes });
    this.#writeChain = this.#writeChain.then(async () => {
      const text = this.#pendingText;
      if (text === undefined || text === this.#writtenText) return;
      try {
        await this.#file.write(text);
        this.#writtenText = text;
      } catch (error) {
        this.#writeError = error;
        client.runtime.logger.warn({ path, err: error }, 'failed to write the config cache file');
      }
    });
  }

  /** Resolves once every queued write has succeeded or failed. */
  flush(): Promise<void> {
    return this.#writeChain;
  }

  /** Like `flush`, but throws if a write failed. Called at start-up, to report an unwritable file before an outage. */
  async flushOrThrow(): Promise<void> {
    await this.#writeChain;
    const cause = this.#writeError;
    if (cause === undefined) return;
    const { path } = this.#settings;
    const reason = cause instanceof Error ? cause.message : 'see the cause';
    throw new BadArgumentsError(`Failed to write the cache file (the copy option) of ${path}: ${reason}`, {
      path,
      cause,
    });
  }
}
