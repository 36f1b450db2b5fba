import { splitZxid } from '../../src/model/zxid.ts';
import { canRead } from '../src/tree/reference-model.ts';
import { setWatches } from '../support/requests.ts';

const WATCH_KINDS = ['data', 'absent', 'children', 'persistent', 'recursive'];
const isInSubtree = (path, rootPath) => rootPath === '/' || path === rootPath || path.startsWith(`${rootPath}/`);

/** The watches of one connection, and the events that the reference model expects, each as `type path logIndex`. */
export class ExpectedWatches {
  oracle;
  identities;
  #pathsByKind = Object.fromEntries(WATCH_KINDS.map((kind) => [kind, new Set()]));
  #isEmpty = true;

  constructor(oracle, identities) {
    this.oracle = oracle;
    this.identities = identities;
  }

  /** Returns the events of the log entries in (`fromIndex`, `toIndex`], and removes the one-shot watches that fire. */
  trigger(fromIndex, toIndex) {
    const events = [];
    const { data, absent, children, persistent, recursive } = this.#pathsByKind;
    for (let logIndex = fromIndex + 1; logIndex <= toIndex && !this.#isEmpty; logIndex++) {
      for (const { type, path, acl } of this.oracle.states[logIndex].events) {
        if (!canRead(acl, this.identities)) continue;
        let isWatched = persistent.has(path);
        if (type !== 'childrenChanged') {
          if (data.delete(path)) isWatched = true;
          if (absent.delete(path)) isWatched = true;
          for (const rootPath of recursive) isWatched ||= isInSubtree(path, rootPath);
        }
        if ((type === 'childrenChanged' || type === 'deleted') && children.delete(path)) isWatched = true;
        if (isWatched) events.push(`${type} ${path} ${logIndex}`);
      }
    }
    return events;
  }

  /** Updates the watches for a request that completed at `logIndex`, and returns the events that the request causes. */
  onReply(request, result, logIndex) {
    const { op, path } = request;
    if (op === 'setWatches') return this.#restore(request, logIndex);
    if (op === 'addWatch' && result.kind === 'done') this.#add(request.recursive ? 'recursive' : 'persistent', path);
    if (op === 'removeWatches')
      for (const kind of this.#getMatchingKinds(request)) this.#pathsByKind[kind].delete(path);
    if (!request.watch) return [];
    if (result.kind !== 'error') this.#add(op === 'children' ? 'children' : 'data', path);
    else if (op === 'exists' && result.code === 'NO_NODE') this.#add('absent', path);
    return [];
  }

  has(request) {
    return this.#getMatchingKinds(request).some((kind) => this.#pathsByKind[kind].has(request.path));
  }

  /** Returns the request that restores these watches on another connection, or undefined if none was ever set. */
  createRestoreRequest(lastZxidSeen) {
    if (this.#isEmpty) return undefined;
    const pathLists = Object.fromEntries(WATCH_KINDS.map((kind) => [kind, [...this.#pathsByKind[kind]]]));
    return setWatches(splitZxid(lastZxidSeen), pathLists);
  }

  #getMatchingKinds({ kind: requestedKind }) {
    return WATCH_KINDS.filter(
      (kind) => requestedKind === 'any' || requestedKind === (kind === 'absent' ? 'data' : kind),
    );
  }

  #add(kind, path) {
    this.#pathsByKind[kind].add(path);
    this.#isEmpty = false;
  }

  /** As in ZooKeeper, a znode that was created and deleted during the disconnection produces no event. */
  #restore(request, logIndex) {
    const { states, referenceLog } = this.oracle;
    const { nodes } = states[logIndex];
    const changes = states
      .slice(referenceLog.findIndex(request.since) + 1, logIndex + 1)
      .flatMap(({ events }) => events);
    const findChange = (path, type) => {
      if (!nodes.has(path)) return 'deleted';
      return changes.some((event) => event.path === path && [type, 'created'].includes(event.type)) && type;
    };
    const findMissedEvent = {
      data: (path) => findChange(path, 'dataChanged'),
      absent: (path) => nodes.has(path) && 'created',
      children: (path) => findChange(path, 'childrenChanged'),
    };
    const missedEvents = [];
    for (const kind of WATCH_KINDS) {
      for (const path of request[kind]) {
        const isUnreadable = nodes.has(path) && !canRead(nodes.get(path).acl, this.identities);
        const type = !isUnreadable && findMissedEvent[kind]?.(path);
        // The events of a restore have no zxid, and so no log index.
        if (type) missedEvents.push(`${type} ${path} undefined`);
        else this.#add(kind, path);
      }
    }
    return missedEvents;
  }
}
