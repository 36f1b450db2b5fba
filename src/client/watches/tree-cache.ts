import type { Set as PersistentSet } from 'immutable';
import { getParentPath } from '../../model/path.ts';
import type { ChangeType } from '../../model/watch.ts';
import type { Znode } from '../results.ts';
import { TreeViewBuilder, type TreeView } from './tree-view.ts';

/** The state of the subtree at the end of the previous round, while the current round reads what it lacks. */
interface PendingSnapshot {
  /** The znodes that were dirty at the snapshot, and have not been read since. */
  readonly missingPaths: Set<string>;
  /** Values that may be newer than the snapshot, which must not enter its view. */
  readonly laterZnodes: Map<string, Znode | undefined>;
}

/** A state that the subtree really had. */
export interface ConsistentView {
  readonly view: TreeView;
  /** True for the state at the end of this round of reads, and false for that at the end of the previous round. */
  readonly isCurrent: boolean;
}

/**
 * Combines events and reads of single znodes into views of states that existed. All paths are client paths.
 *
 * A server sends a transaction's events before any reply that shows it, and no reply among them. So at a reply, the
 * cache equals the server's subtree except for the dirty znodes: those not read since their last event. If there are
 * none, it is a view. Otherwise it becomes one if each of them is read before it changes again.
 */
export class TreeCache {
  /** The znodes that have not been read since their last event. */
  readonly dirtyPaths = new Set<string>();
  readonly #rootPath: string;
  readonly #viewBuilder: TreeViewBuilder;
  /** The dirty znodes whose creation was reported. So were those of their children, which need no listing. */
  readonly #createdPaths = new Set<string>();
  #snapshot: PendingSnapshot | undefined;

  constructor(rootPath: string) {
    this.#rootPath = rootPath;
    this.#viewBuilder = new TreeViewBuilder(rootPath);
  }

  /** Returns the last value read. */
  getZnode(path: string): Znode | undefined {
    const laterZnodes = this.#snapshot?.laterZnodes;
    return laterZnodes?.has(path) ? laterZnodes.get(path) : this.#viewBuilder.getZnode(path);
  }

  getChildNames(path: string): PersistentSet<string> {
    return this.#viewBuilder.getChildNames(path);
  }

  /** Forgets everything, so that the subtree is loaded again from its root. */
  reset(): void {
    this.#snapshot = undefined;
    this.#viewBuilder.clear();
    this.#createdPaths.clear();
    this.dirtyPaths.clear();
    this.dirtyPaths.add(this.#rootPath);
  }

  applyEvent(type: ChangeType, path: string): void {
    if (this.#snapshot?.missingPaths.has(path)) this.#discardSnapshot();
    if (type === 'created') this.#createdPaths.add(path);
    // A deletion needs no read. The root's gets one, because only a reply shows that the transaction has ended.
    if (type === 'deleted' && path !== this.#rootPath) this.applyRead(path, undefined);
    else this.dirtyPaths.add(path);
  }

  /** `znode` is undefined if it is missing or unreadable. Returns whether its children must be listed and read in this round. */
  applyRead(path: string, znode: Znode | undefined): boolean {
    this.dirtyPaths.delete(path);
    const wasCreated = this.#createdPaths.delete(path);
    const isDiscovered = znode !== undefined && !wasCreated && this.getZnode(path)?.stat.czxid !== znode.stat.czxid;
    // A znode whose parent isn't cached is read again if the parent is listed.
    const isOrphan = isDiscovered && path !== this.#rootPath && this.getZnode(getParentPath(path)) === undefined;
    const needsListing = isDiscovered && !isOrphan && (znode.stat.numChildren > 0 || this.getChildNames(path).size > 0);
    if (needsListing) this.#discardSnapshot();
    const value = isOrphan ? undefined : znode;
    const snapshot = this.#snapshot;
    if (snapshot === undefined || snapshot.missingPaths.delete(path)) this.#viewBuilder.setZnode(path, value);
    else snapshot.laterZnodes.set(path, value);
    return needsListing;
  }

  /** Call this at the last reply of a round. Returns the newest state that is completely known, if there is one. */
  endRound(): ConsistentView | undefined {
    if (this.dirtyPaths.size === 0) {
      this.#discardSnapshot();
      return { view: this.#viewBuilder.getView(), isCurrent: true };
    }
    const view = this.#snapshot?.missingPaths.size === 0 ? this.#viewBuilder.getView() : undefined;
    this.#discardSnapshot();
    this.#snapshot = { missingPaths: new Set(this.dirtyPaths), laterZnodes: new Map() };
    return view && { view, isCurrent: false };
  }

  #discardSnapshot(): void {
    for (const [path, znode] of this.#snapshot?.laterZnodes ?? []) this.#viewBuilder.setZnode(path, znode);
    this.#snapshot = undefined;
  }
}
