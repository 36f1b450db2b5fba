import { toError } from '../../../src/model/error-base.ts';
import type { Link, Transport } from '../../../src/replication/transport.ts';
import type { Runtime } from '../../../src/runtime/runtime.ts';
import { applyEqualJitter, doubleBackoff } from '../../../src/util/backoff.ts';

export interface DialerSettings {
  readonly transport: Transport;
  /** The timeout of one attempt, including its handshake. */
  readonly silenceTimeoutMs: number;
}

export interface DialerListener {
  /** A link has opened. The attempt stays in progress until the owner calls `endAttempt` or `scheduleRetry`. */
  onLink(link: Link): void;
  /** The attempt in progress, if any, has ended. The owner closes any of its links that is still in the handshake. */
  onAttemptEnd(): void;
}

const MIN_BACKOFF_MS = 25;
const MAX_BACKOFF_MS = 1000;
const MAX_LOGGED_REASONS = 16;

/** Dials one peer, with a timeout for each attempt and exponential backoff between attempts. */
export class PeerDialer {
  /** Tried in rotation. Empty for a server that is not a known member. */
  addresses: readonly string[] = [];
  readonly #peerId: number;
  readonly #settings: DialerSettings;
  readonly #runtime: Runtime;
  readonly #listener: DialerListener;
  /** The failure reasons that have been logged since the last stable connection. */
  readonly #loggedReasons = new Set<string>();
  /** Set from the start of a dial until the peer's hello. */
  #attempt: { readonly controller: AbortController; elapsedMs: number } | undefined;
  #failureCount = 0;
  #retryInMs = 0;
  #backoffMs = 0;

  constructor(peerId: number, settings: DialerSettings, runtime: Runtime, listener: DialerListener) {
    this.#peerId = peerId;
    this.#settings = settings;
    this.#runtime = runtime;
    this.#listener = listener;
  }

  get isDialling(): boolean {
    return this.#attempt !== undefined;
  }

  /** Whether an attempt or a connection has failed since the last stable connection. */
  get hasFailed(): boolean {
    return this.#failureCount > 0;
  }

  /** Times out the attempt in progress, or starts one when the backoff has elapsed. Call it only while disconnected. */
  onTick(elapsedMs: number): void {
    const { silenceTimeoutMs } = this.#settings;
    if (!this.#attempt) {
      if ((this.#retryInMs -= elapsedMs) <= 0) this.#dial();
    } else if ((this.#attempt.elapsedMs += elapsedMs) > silenceTimeoutMs) {
      this.scheduleRetry(`connection attempt timed out after ${silenceTimeoutMs} ms`);
    }
  }

  /** Aborts the attempt in progress, if any. */
  endAttempt(): void {
    this.#attempt?.controller.abort();
    this.#attempt = undefined;
    this.#listener.onAttemptEnd();
  }

  /** Ends the attempt, and schedules another to the next address. Logs `reason`, if given. */
  scheduleRetry(reason?: string): void {
    this.endAttempt();
    this.#retryInMs = applyEqualJitter(this.#backoffMs, this.#runtime.random);
    this.#backoffMs = doubleBackoff(this.#backoffMs, MIN_BACKOFF_MS, MAX_BACKOFF_MS);
    if (reason !== undefined) this.#logWarningOnce(reason);
    this.#failureCount++;
  }

  /**
   * Resets the backoff only after a stable connection, so that a peer that closes each one is not redialled in a loop.
   */
  onDisconnect(connectionAgeMs: number): void {
    if (connectionAgeMs <= MAX_BACKOFF_MS) return;
    this.#backoffMs = 0;
    this.#failureCount = 0;
    this.#loggedReasons.clear();
  }

  get #address(): string | undefined {
    return this.addresses[this.#failureCount % this.addresses.length];
  }

  #dial(): void {
    this.endAttempt();
    const attempt = (this.#attempt = { controller: new AbortController(), elapsedMs: 0 });
    const openLink = async (): Promise<void> => {
      const link = await this.#settings.transport.dial(
        this.#address as string,
        attempt.controller.signal,
        this.#runtime,
      );
      if (this.#attempt === attempt) this.#listener.onLink(link);
      else link.close();
    };
    openLink().catch((error: unknown) => {
      if (this.#attempt === attempt) this.scheduleRetry(toError(error).message);
    });
  }

  #logWarningOnce(reason: string): void {
    // Reasons that differ only in a zxid are repeats.
    const key = reason.replaceAll(/0x[\da-f]+/g, '');
    if (this.#loggedReasons.has(key) || this.#loggedReasons.size >= MAX_LOGGED_REASONS) return;
    this.#loggedReasons.add(key);
    this.#runtime.logger.warn({ peer: this.#peerId, address: this.#address, reason }, 'No connection to peer');
  }
}
