import { ByteWriter } from '../../src/codec/byte-writer.ts';
import { BadArgumentsError } from '../../src/model/error-base.ts';
import type { Runtime } from '../../src/runtime/runtime.ts';
import type { ConnectionScope } from './connection-scope.ts';
import { encodeRecord, FORMAT_VERSION, type LogHeader } from './format.ts';
import type { LogCursor } from './log-cursor.ts';
import type { LogMetadata, LogStore } from './log-store.ts';
import type { RedisSettings } from './options.ts';

// An epoch is the number of seconds since this Unix time in 2023, which fits in 31 bits until 2091.
const EPOCH_ZERO_SECONDS = 1_700_000_000;

/**
 * Blocks every replica from a log that may have lost entries, until any lock that those entries granted has expired.
 *
 * A hold is valid for less than a session timeout after its client sent a write that committed, and no write commits
 * during the delay. Replicas count the delay down on their monotonic clocks and store the remainder in the header. So a
 * step of Redis's clock can't shorten it, and a process that restarts resumes the countdown.
 */
export class RecoveryDelay {
  readonly #settings: RedisSettings;
  readonly #runtime: Runtime;
  readonly #cursor: LogCursor;
  /** The highest epoch that this replica has seen, in any log. */
  #highestEpoch = 0;
  /** Whether this replica has detected lost entries for which no new generation has started yet. */
  #hasDetectedLoss = false;
  #countdown: { readonly generationId: string; deadlineMs: number } | undefined;

  constructor(settings: RedisSettings, runtime: Runtime, cursor: LogCursor) {
    this.#settings = settings;
    this.#runtime = runtime;
    this.#cursor = cursor;
  }

  /** Resolves once the log exists, accepts writes and has the cursor attached. `onDelay` receives a delay's reason. */
  async waitUntilWritable(scope: ConnectionScope, store: LogStore, onDelay: (reason: string) => void): Promise<void> {
    for (;;) {
      const metadata = await store.readMetadata(this.#cursor.index);
      const { header } = metadata;
      if (this.#cursor.resetIfDiverged(metadata)) {
        this.#runtime.logger.warn(
          {},
          'The log in Redis was flushed, rolled back or replaced; its sessions have expired',
        );
        // A later epoch means that a full recovery delay has already passed since the loss.
        this.#hasDetectedLoss = header?.waitMs !== null || header.epoch <= this.#highestEpoch;
      }
      if (header === undefined || this.#hasDetectedLoss || header.runId !== store.server.runId) {
        await this.#startGeneration(store, metadata);
      } else if (header.maxSessionTimeoutMs !== this.#settings.maxSessionTimeoutMs) {
        if (metadata.isInUse) throw this.#createTimeoutMismatchError(header);
        await this.#startGeneration(store, metadata);
      } else if (header.waitMs !== null) {
        await this.#advanceCountdown(scope, store, header, header.waitMs, onDelay);
      } else {
        this.#highestEpoch = Math.max(this.#highestEpoch, header.epoch);
        return this.#cursor.attach(store, header, metadata);
      }
    }
  }

  /** Writes a header with a new generation id and a full delay, and creates the log if it is missing. */
  async #startGeneration(store: LogStore, { header, isInUse }: LogMetadata): Promise<void> {
    const { maxSessionTimeoutMs } = this.#settings;
    const generationId = this.#runtime.random.bytes(8).toString('hex');
    const nextHeader: LogHeader = {
      format: FORMAT_VERSION,
      id: header?.id ?? generationId,
      era: generationId,
      runId: store.server.runId,
      maxSessionTimeoutMs: header !== undefined && isInUse ? header.maxSessionTimeoutMs : maxSessionTimeoutMs,
      epoch: Math.max(header?.epoch ?? 0, this.#highestEpoch),
      waitMs: Math.max(maxSessionTimeoutMs, header?.maxSessionTimeoutMs ?? 0, header?.waitMs ?? 0),
    };
    const isWritten = await (header === undefined ? store.createLog(nextHeader) : store.updateHeader(nextHeader));
    if (isWritten) this.#hasDetectedLoss = false;
  }

  /** Stores the remaining delay and waits up to one tick, or starts the next epoch if the delay is over. */
  async #advanceCountdown(
    scope: ConnectionScope,
    store: LogStore,
    header: LogHeader,
    storedRemainingMs: number,
    onDelay: (reason: string) => void,
  ): Promise<void> {
    const nowMs = this.#runtime.clock.monotonicMs();
    if (this.#countdown?.generationId !== header.era)
      this.#countdown = { generationId: header.era, deadlineMs: Infinity };
    this.#countdown.deadlineMs = Math.min(this.#countdown.deadlineMs, nowMs + storedRemainingMs);
    const remainingMs = this.#settings.skipsRecoveryDelay ? 0 : Math.ceil(this.#countdown.deadlineMs - nowMs);
    if (remainingMs > 0) {
      const cause =
        header.id === header.era
          ? 'The log in Redis is new, or Redis was flushed'
          : 'Redis has restarted, failed over or lost entries, or maxSessionTimeoutMs has changed';
      onDelay(
        `${cause}. No session opens for ${header.maxSessionTimeoutMs} ms (the recovery delay), so that earlier locks ` +
          'expire first. Tests can skip this delay with fresh: true.',
      );
      await store.updateHeader({ ...header, waitMs: remainingMs });
      return scope.waitForWakeup(remainingMs);
    }
    // Read after the delay, so that the clock has passed the epoch of any log that was flushed before it.
    const clockEpoch = (await store.readClockSeconds()) - EPOCH_ZERO_SECONDS;
    const epoch = Math.max(clockEpoch, header.epoch + 1, this.#highestEpoch + 1);
    await store.updateHeader({ ...header, epoch, waitMs: null }, encodeRecord(new ByteWriter(), { epoch }));
  }

  /** After a flush, a process with a shorter timeout would not wait for the locks of one with a longer timeout. */
  #createTimeoutMismatchError({ maxSessionTimeoutMs: storedMs }: LogHeader): BadArgumentsError {
    const { name, maxSessionTimeoutMs } = this.#settings;
    return new BadArgumentsError(
      `The log "${name}" in Redis is in use with maxSessionTimeoutMs ${storedMs}, but this process has ` +
        `${maxSessionTimeoutMs}. Use the same value in every process. To change it, stop them all for ${storedMs} ms.`,
    );
  }
}
