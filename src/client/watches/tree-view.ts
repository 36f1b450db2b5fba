import { Map as PersistentMap, Set as PersistentSet } from 'immutable';
import { joinPath, getNodeName, getParentPath } from '../../model/path.ts';
import type { Znode } from '../results.ts';

/** An immutable view of a state that a subtree had: it never shows part of a multi. An unchanged znode is the same object in the next view. */
export interface TreeView extends Iterable<[path: string, znode: Znode]> {
  /** The number of znodes, including the subtree's root. It is 0 while the root does not exist. */
  readonly size: number;
  /** The paths of the znodes created, changed or deleted since the previous view. For a subscription's first view, iterate over all znodes instead. */
  readonly changed: ReadonlySet<string>;
  /** Returns the znode at an absolute path. */
  get(path: string): Znode | undefined;
  /** Returns the sorted names of a znode's children. */
  children(path: string): string[] | undefined;
}

function isSameZnode(a: Znode, b: Znode): boolean {
  const fields = ['mzxid', 'pzxid', 'cversion', 'aversion'] as const;
  return fields.every((field) => a.stat[field] === b.stat[field]) && a.data.equals(b.data);
}

/** Builds successive views with structural sharing. Between two views, znodes may be set and deleted in any order. */
export class TreeViewBuilder {
  readonly #rootPath: string;
  #znodes = PersistentMap<string, Znode>().asMutable();
  #children = PersistentMap<string, PersistentSet<string>>().asMutable();
  /** The paths that differ from `#view`, except for those that `clear` removed. */
  #changedPaths = new Set<string>();
  #wasCleared = false;
  #view: TreeView | undefined;

  constructor(rootPath: string) {
    this.#rootPath = rootPath;
  }

  getZnode(path: string): Znode | undefined {
    return this.#znodes.get(path);
  }

  getChildNames(path: string): PersistentSet<string> {
    return this.#children.get(path) ?? PersistentSet();
  }

  /** Sets one znode, or deletes it if `znode` is undefined. */
  setZnode(path: string, znode: Znode | undefined): void {
    if (path !== this.#rootPath && this.#znodes.has(path) !== (znode !== undefined)) {
      const parentPath = getParentPath(path);
      const oldNames = this.getChildNames(parentPath);
      const names = znode ? oldNames.add(getNodeName(path)) : oldNames.delete(getNodeName(path));
      if (names.size > 0) this.#children.set(parentPath, names);
      else this.#children.delete(parentPath);
    }
    const previous = this.#view?.get(path);
    const next = previous && znode && isSameZnode(previous, znode) ? previous : znode;
    if (next === undefined) this.#znodes.delete(path);
    else this.#znodes.set(path, next);
    if (next === previous) this.#changedPaths.delete(path);
    else this.#changedPaths.add(path);
  }

  /** Removes every znode, before a reload. Those that are set again unchanged keep their identity. */
  clear(): void {
    this.#znodes.clear();
    this.#children.clear();
    this.#changedPaths.clear();
    this.#wasCleared = true;
  }

  /** Returns the same view until something changes. */
  getView(): TreeView {
    if (this.#wasCleared) {
      for (const [path] of this.#view ?? []) if (!this.#znodes.has(path)) this.#changedPaths.add(path);
      this.#wasCleared = false;
    }
    // Omits the descendants of znodes that the client may not read.
    for (const path of this.#changedPaths) {
      const isOrphan = path !== this.#rootPath && !this.#znodes.has(getParentPath(path));
      if (isOrphan || !this.#znodes.has(path)) this.#removeSubtree(path);
    }
    const changed = this.#changedPaths;
    if (this.#view !== undefined && changed.size === 0) return this.#view;
    this.#changedPaths = new Set();
    const znodes = this.#znodes.asImmutable();
    const children = this.#children.asImmutable();
    this.#znodes = znodes.asMutable();
    this.#children = children.asMutable();
    return (this.#view = {
      size: znodes.size,
      changed,
      get: (path) => znodes.get(path),
      children: (path) => (znodes.has(path) ? [...(children.get(path) ?? [])].sort() : undefined),
      [Symbol.iterator]: () => znodes.entries(),
    });
  }

  #removeSubtree(path: string): void {
    for (const name of this.getChildNames(path)) this.#removeSubtree(joinPath(path, name));
    this.setZnode(path, undefined);
  }
}
