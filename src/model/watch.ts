/** The type of a change to a znode. */
export type ChangeType = 'created' | 'deleted' | 'dataChanged' | 'childrenChanged';

/** The event that a watch delivers. */
export interface WatchEvent {
  readonly type: ChangeType;
  readonly path: string;
}

/** `data` (set by `get` and `exists`) and `children` watches are one-shot. The other kinds remain until removed. */
export type WatchKind = 'data' | 'children' | 'persistent' | 'recursive';
