import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { QuorateError, TextFile, WaitOptions, WriteOptions } from 'quorate';
import type { Observable } from 'rxjs';

/** Key-value pairs that describe an instance, such as `{ track: 'canary' }`. */
export type Labels = Readonly<Record<string, string>>;

/** The value of an upper layer: a deep partial of `T`. An array is replaced as a whole. */
export type Overrides<T> = T extends readonly unknown[]
  ? T
  : T extends object
    ? { readonly [Key in keyof T]?: Overrides<T[Key]> }
    : T;

/** Options of {@link configCentre}. `signal` and `timeoutMs` apply to the first read. */
export interface ConfigCentreOptions<Input, Output> extends WaitOptions {
  /** Any Standard Schema, such as one from Zod, Valibot or ArkType. */
  readonly schema: StandardSchemaV1<Input, Output>;
  /** The configuration while nothing is published in any layer. The schema is applied to it too. */
  readonly defaults: NoInfer<Input>;
  /** The paths of config centres that this one overrides, lowest first, such as a base and an environment. */
  readonly layers?: readonly string[] | undefined;
  /** This instance receives a canary release if it has all of that release's labels. */
  readonly labels?: Labels | undefined;
  /** This handle's name in `instances()`, by default `host:pid`. With false it is not listed, which suits a tool. */
  readonly instance?: string | false | undefined;
  /** A local cache of the last accepted configuration, for starting while the servers are down. Use `localFile(path)`. */
  readonly copy?: TextFile | undefined;
  /** How many releases are retained when this handle publishes one, up to 1,000. The default is 50. */
  readonly historyLimit?: number | undefined;
}

/** Options of every method that commits a release. `timeoutMs` is three session timeouts by default. */
export interface ReleaseOptions extends WriteOptions {
  /** The release's author. It is recorded as given, and not authenticated. */
  readonly author?: string | undefined;
  /** A description of the release. */
  readonly note?: string | undefined;
  /** The expected number of the latest release, or 0 for none. A mismatch fails with a `ReleaseConflictError`. */
  readonly ifLatest?: number | undefined;
}

/** Options of `publish`. */
export interface PublishOptions extends ReleaseOptions {
  /** Only instances with all of these labels receive the release, until it is promoted, withdrawn or replaced. */
  readonly canary?: Labels | undefined;
}

/** One entry of the history. */
export interface Release {
  /** Starts at 1, and has no gaps. */
  readonly number: number;
  /** The operation that created the release. */
  readonly kind: 'publish' | 'canary' | 'promote' | 'withdraw' | 'rollback';
  /** The published JSON value, which may match a different schema. Undefined means that nothing is published. */
  readonly value: unknown;
  /** The release whose value a promotion, withdrawal or rollback copied. */
  readonly source: number | undefined;
  /** The labels of a canary release. */
  readonly labels: Labels | undefined;
  /** The `author` option of the release. */
  readonly author: string | undefined;
  /** The `note` option of the release. */
  readonly note: string | undefined;
  /** The commit time on the server's clock, in milliseconds since the Unix epoch. */
  readonly releasedAtMs: number;
}

/** One difference between two releases. */
export interface ConfigChange {
  /** The path of the field, such as `limits.rate`. Empty for the whole value. */
  readonly field: string;
  /** Undefined if the field was added. */
  readonly before: unknown;
  /** Undefined if the field was removed. */
  readonly after: unknown;
}

/** The latest report of a running instance. */
export interface ConfigInstance {
  /** The instance's `instance` option. */
  readonly instance: string;
  /** The instance's `labels` option. */
  readonly labels: Labels;
  /** The release of this layer that the instance uses, or 0 for none. */
  readonly release: number;
  /** Whether the instance has rejected the currently published value. */
  readonly isRejecting: boolean;
}

/**
 * A live configuration. Its streams never error, and complete when it or its client is closed; a later subscriber still
 * receives the last state. Releases, history and instances are those of its own path, not of the lower layers.
 */
export interface ConfigCentre<Input, Output = Input> extends AsyncDisposable {
  /** The latest value that matches the schema. It is deeply frozen. */
  readonly value: Output;
  /** The number of the release that `value` comes from, or 0 for none. */
  readonly release: number;
  /** Emits the current value, then each new one. Of several releases in quick succession, it may emit only the last. */
  readonly value$: Observable<Output>;
  /** Whether `value` may be out of date: the handle is closed or disconnected, or the latest release is rejected or missing. */
  readonly stale$: Observable<boolean>;
  /** Emits the error for the current release if it is rejected or missing, then for each later one that is. */
  readonly rejected$: Observable<QuorateError>;
  /** Emits part of the value, then again whenever that part is no longer deeply equal. Errors only if `pick` throws. */
  select<T>(pick: (value: Output) => T): Observable<T>;
  /**
   * Commits a release and returns its number. Fails with an `InvalidConfigError` that names the invalid fields, or if
   * the release exceeds 256 KiB or 500 levels of nesting.
   */
  publish(next: Input, options?: PublishOptions): Promise<number>;
  /** Releases the canary's value to all instances. Fails with a `ReleaseConflictError` if there is no canary. */
  promote(options?: ReleaseOptions): Promise<number>;
  /** Ends the canary with a new release of the stable value. Fails like `promote`. */
  withdraw(options?: ReleaseOptions): Promise<number>;
  /** Commits an earlier release's value as a new release. Fails with a `ReleaseConflictError` if another commits first. */
  rollback(release: number, options?: ReleaseOptions): Promise<number>;
  /** Returns the retained releases, newest first. */
  history(options?: WaitOptions): Promise<Release[]>;
  /** Returns the fields that differ between two releases. Fails with a `NoNodeError` if one is not in the history. */
  diff(from: number, to: number, options?: WaitOptions): Promise<ConfigChange[]>;
  /** Returns the release that each instance uses, sorted by name. A report lags a change by up to one second. */
  instances(options?: WaitOptions): Promise<ConfigInstance[]>;
  /** Stops watching, and removes this handle from `instances()`. `value` keeps its last state. Idempotent. */
  close(): Promise<void>;
}
