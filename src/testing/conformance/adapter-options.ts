import type { ReplicationAdapter } from '../../replication/adapter.ts';
import type { ConformanceOptions } from './harness.ts';

/**
 * Options of {@link adapterConformance}. A `Backend` is any value that represents one log in your tests. Each check runs
 * three replicas on it, with `id` 1, 2 and 3. Each optional fault adds the checks that use it, and may return a promise.
 */
export interface AdapterConformanceOptions<Backend> extends ConformanceOptions {
  /** Creates a new, empty log. Called once for each check. */
  readonly start: () => Backend | Promise<Backend>;
  /**
   * Returns the adapter of one replica. It is called again with the same `id` after that replica has closed, to simulate a
   * restart that keeps its files. Use small timeouts and a small `snapshotAfterBytes`, so that checks are fast and compaction runs.
   */
  readonly adapter: (backend: Backend, id: number) => ReplicationAdapter | Promise<ReplicationAdapter>;
  /** Releases the backend, after its replicas have closed. */
  readonly stop?: ((backend: Backend) => unknown) | undefined;
  /** A fault: disconnects one replica from the log, while the others continue. Returns the function that reconnects it. */
  readonly disconnect?: ((backend: Backend, id: number) => (() => unknown) | Promise<() => unknown>) | undefined;
  /** A fault: the replica's next append takes effect, but its reply is lost. */
  readonly loseReply?: ((backend: Backend, id: number) => unknown) | undefined;
  /** A fault: the replica stays connected, but is not notified of the next entries that another replica appends. */
  readonly loseNotification?: ((backend: Backend, id: number) => unknown) | undefined;
  /** A fault: wipes the log while its replicas are running. They must report `reset`. */
  readonly loseHistory?: ((backend: Backend) => unknown) | undefined;
  /** A fault: fails one replica permanently, as a disk failure does. It must call `onFailure` by its next append. */
  readonly breakDown?: ((backend: Backend, id: number) => unknown) | undefined;
  /** Returns an adapter that can never work, such as one with an invalid option. Its `open` must reject. */
  readonly unusable?: ((backend: Backend) => ReplicationAdapter | Promise<ReplicationAdapter>) | undefined;
}
