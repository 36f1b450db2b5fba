// A naive implementation of ZooKeeper's semantics on mutable objects. It shares no code with src/tree.

const [READ, WRITE, CREATE, DELETE, ADMIN] = [1, 2, 4, 8, 16];
const OPEN_ACL = [{ perms: 31, scheme: 'world', id: 'anyone' }];
const RESERVED_PATHS = ['/', '/zookeeper', '/zookeeper/config', '/zookeeper/quota'];

class RequestError extends Error {}
const requireCondition = (condition, code) => {
  if (!condition) throw new RequestError(code);
};
const getParentPath = (path) => path.split('/').slice(0, -1).join('/') || '/';
const isValidPath = (path) =>
  path === '/' ||
  (path[0] === '/' &&
    path
      .slice(1)
      .split('/')
      .every((name) => !['', '.', '..'].includes(name)));
// The prefix lengths in generated histories are multiples of 8.
const getNetworkPrefix = (id, bits = 32) =>
  id
    .split('.')
    .slice(0, bits / 8)
    .join();
const matchesIdentity = (entry, { scheme, id }) => {
  const [network, bits] = entry.id.split('/');
  return (
    scheme === entry.scheme &&
    (scheme === 'ip' ? getNetworkPrefix(id, bits) === getNetworkPrefix(network, bits) : id === entry.id)
  );
};
const hasPermission = (node, callerIdentities, perms) =>
  node.acl.some(
    (entry) =>
      entry.perms & perms &&
      (entry.scheme === 'world' || callerIdentities.some((identity) => matchesIdentity(entry, identity))),
  );
export const canRead = (acl, callerIdentities) => hasPermission({ acl }, callerIdentities, READ);
const VALID_IDS = { world: /^anyone$/, digest: /:/, ip: /^\d/, x509: /=/ };

export class ReferenceModel {
  nodes = new Map();
  sessions = new Map();
  zxid = 0n;
  timeMs = 0;
  /** Items are `{ type, path, acl }`. The ACL determines which watchers are notified. */
  events = [];

  constructor() {
    for (const path of RESERVED_PATHS) this.#addNode(path, '', OPEN_ACL, 0, null);
    this.nodes.get('/').cversion = -1;
    this.nodes.get('/zookeeper').cversion = -2;
    Object.assign(this.nodes.get('/zookeeper/config'), { aversion: -1, acl: [{ ...OPEN_ACL[0], perms: READ }] });
  }

  getChildren(path) {
    const paths = [...this.nodes.keys()].filter((other) => other !== '/' && getParentPath(other) === path);
    return paths.map((child) => child.split('/').at(-1)).sort();
  }

  getStat(path) {
    const { czxid, mzxid, pzxid, ctime, mtime, version, cversion, aversion, owner, data } = this.nodes.get(path);
    const sizes = { dataLength: data?.length ?? 0, numChildren: this.getChildren(path).length };
    return { czxid, mzxid, pzxid, ctime, mtime, version, cversion, aversion, ephemeralOwner: BigInt(owner), ...sizes };
  }

  /** Returns the action's result, and stores its changes in `events`. */
  apply(zxid, timeMs, action, newSessionId) {
    Object.assign(this, { zxid, timeMs, events: [] });
    return this.#catchRequestError(() => this[action.kind](action, newSessionId) ?? { kind: 'done' });
  }

  #catchRequestError(task) {
    try {
      return task();
    } catch (error) {
      if (error instanceof RequestError) return { kind: 'error', code: error.message };
      throw error;
    }
  }

  attach({ session: id, passwordHash, timeoutMs, identities }, newSessionId) {
    requireCondition(id === 0 || this.sessions.get(id)?.passwordHash === passwordHash, 'SESSION_EXPIRED');
    const connectionEpoch = id === 0 ? 0 : this.sessions.get(id).connectionEpoch + 1;
    const longestMs = id === 0 ? timeoutMs : Math.max(timeoutMs, this.sessions.get(id).timeoutMs);
    const session = {
      id: id || newSessionId,
      timeoutMs: longestMs,
      passwordHash,
      connectionEpoch,
      identities,
    };
    this.sessions.set(session.id, { ...session, lastRenewal: this.zxid });
    return { kind: 'attached', session };
  }

  heartbeat({ sessions }) {
    for (const id of sessions) if (this.sessions.has(id)) this.sessions.get(id).lastRenewal = this.zxid;
  }

  expire({ session, lastRenewal }) {
    requireCondition(this.sessions.has(session), 'SESSION_EXPIRED');
    requireCondition(
      this.sessions.get(session).lastRenewal <= BigInt(lastRenewal.epoch) * 2n ** 32n + BigInt(lastRenewal.counter),
      'BAD_VERSION',
    );
    this.#closeSession(session);
  }

  deleteExpired({ paths }) {
    for (const path of paths) {
      const node = this.nodes.get(path);
      if (!node?.expiryPolicy || this.getChildren(path).length > 0) continue;
      if (node.expiryPolicy === 'container' ? node.sequence > 0 : this.timeMs > node.mtime + node.expiryPolicy)
        this.#removeNode(path);
    }
  }

  query({ request: { op, path, operations }, caller }) {
    const { id: session, identities } = caller;
    const paths = [...this.nodes.keys()].sort();
    if (op === 'multiRead') {
      return {
        kind: op,
        results: operations.map((request) => this.#catchRequestError(() => this.query({ request, caller }))),
      };
    }
    if (op === 'whoAmI') {
      return {
        kind: 'principals',
        principals: identities.map(({ scheme, id }) => ({ scheme, user: id.split(':')[0] })),
      };
    }
    if (op === 'ephemerals') {
      return {
        kind: 'children',
        names: paths.filter((ownedPath) => this.nodes.get(ownedPath).owner === session && ownedPath.startsWith(path)),
      };
    }
    const node = this.#findNode(path, identities, op === 'getAcl' ? READ | ADMIN : READ);
    const isDescendant = (other) =>
      other !== '/' && (getParentPath(other) === path || isDescendant(getParentPath(other)));
    if (op === 'countDescendants') return { kind: 'count', count: paths.filter(isDescendant).length };
    const stat = this.getStat(path);
    if (op === 'exists') return { kind: 'stat', stat };
    if (op === 'get') return { kind: 'data', data: node.data, stat };
    if (op === 'children') return { kind: 'children', names: this.getChildren(path), stat };
    const redactEntry = (entry) =>
      entry.scheme === 'digest' ? { ...entry, id: `${entry.id.split(':')[0]}:x` } : entry;
    return { kind: 'acl', acl: hasPermission(node, identities, ADMIN) ? node.acl : node.acl.map(redactEntry), stat };
  }

  request({ session: id, connectionEpoch, identities: authIdentities, request }) {
    requireCondition(this.sessions.has(id), 'SESSION_EXPIRED');
    requireCondition(this.sessions.get(id).connectionEpoch === connectionEpoch, 'SESSION_MOVED');
    this.sessions.get(id).lastRenewal = this.zxid;
    const identities = [...this.sessions.get(id).identities, ...authIdentities];
    if (request.op === 'closeSession') return this.#closeSession(id);
    if (request.op === 'sync') return undefined;
    if (request.op !== 'multi') return this[request.op](request, identities, id);
    const before = structuredClone(this.nodes);
    const results = [];
    try {
      for (const operation of request.operations) {
        results.push(this[operation.op](operation, identities, id) ?? { kind: 'done' });
      }
      return { kind: 'multi', results };
    } catch (error) {
      Object.assign(this, { nodes: before, events: [] });
      return { kind: 'multiError', index: results.length, code: error.message };
    }
  }

  create({ path: prefix, data, acl: requested, lifetime, sequential }, callerIdentities, session) {
    requireCondition(lifetime !== 0 && prefix.includes('/'), 'BAD_ARGUMENTS');
    const acl = this.#resolveAcl(requested, callerIdentities);
    const parent = this.#findNode(getParentPath(prefix), callerIdentities, CREATE);
    const path = sequential ? prefix + `0000000000${parent.sequence}`.slice(-10) : prefix;
    requireCondition(isValidPath(path), 'BAD_ARGUMENTS');
    requireCondition(!this.nodes.has(path), 'NODE_EXISTS');
    requireCondition(parent.owner === 0, 'NO_CHILDREN_FOR_EPHEMERALS');
    this.#addNode(
      path,
      data,
      acl,
      lifetime === 'ephemeral' ? session : 0,
      lifetime === 'container' || lifetime > 0 ? lifetime : null,
    );
    parent.sequence++;
    this.#recordChildChange('created', path, acl);
    return { kind: 'created', path, stat: this.getStat(path) };
  }

  delete({ path, version }, callerIdentities) {
    requireCondition(path.includes('/') && !RESERVED_PATHS.includes(path), 'BAD_ARGUMENTS');
    this.#findNode(getParentPath(path), callerIdentities, DELETE);
    requireCondition(this.nodes.has(path), 'NO_NODE');
    requireCondition(version === -1 || version === this.nodes.get(path).version, 'BAD_VERSION');
    requireCondition(this.getChildren(path).length === 0, 'NOT_EMPTY');
    this.#removeNode(path);
  }

  check({ path, version }, callerIdentities, _session, perms = READ) {
    requireCondition(isValidPath(path), 'BAD_ARGUMENTS');
    const node = this.#findNode(path, callerIdentities, perms);
    requireCondition(version === -1 || version === node.version, 'BAD_VERSION');
  }

  set(request, callerIdentities) {
    this.check(request, callerIdentities, 0, WRITE);
    const node = this.nodes.get(request.path);
    Object.assign(node, { data: request.data, version: node.version + 1, mzxid: this.zxid, mtime: this.timeMs });
    this.events.push({ type: 'dataChanged', path: request.path, acl: node.acl });
    return { kind: 'stat', stat: this.getStat(request.path) };
  }

  setAcl({ path, acl: requested, version }, callerIdentities) {
    requireCondition(isValidPath(path), 'BAD_ARGUMENTS');
    const acl = this.#resolveAcl(requested, callerIdentities);
    const node = this.#findNode(path, callerIdentities, ADMIN);
    requireCondition(version === -1 || version === node.aversion, 'BAD_VERSION');
    Object.assign(node, { acl, aversion: node.aversion + 1 });
    return { kind: 'stat', stat: this.getStat(path) };
  }

  #resolveAcl(acl, callerIdentities) {
    requireCondition(acl.length > 0, 'INVALID_ACL');
    const expanded = acl.flatMap((entry) => {
      if (entry.scheme !== 'auth') {
        requireCondition(VALID_IDS[entry.scheme]?.test(entry.id), 'INVALID_ACL');
        return [entry];
      }
      const authIdentities = callerIdentities.filter(({ scheme }) => scheme !== 'ip');
      requireCondition(authIdentities.length > 0, 'INVALID_ACL');
      return authIdentities.map((identity) => ({ perms: entry.perms, ...identity }));
    });
    return expanded.filter((a, index) => expanded.findIndex((b) => a.perms === b.perms && a.id === b.id) === index);
  }

  #findNode(path, callerIdentities, perms) {
    requireCondition(this.nodes.has(path), 'NO_NODE');
    requireCondition(hasPermission(this.nodes.get(path), callerIdentities, perms), 'NO_AUTH');
    return this.nodes.get(path);
  }

  #addNode(path, data, acl, owner, expiryPolicy) {
    const { zxid, timeMs } = this;
    const times = { czxid: zxid, mzxid: zxid, pzxid: zxid, ctime: timeMs, mtime: timeMs };
    this.nodes.set(path, {
      data,
      acl,
      owner,
      expiryPolicy,
      ...times,
      version: 0,
      cversion: 0,
      aversion: 0,
      sequence: 0,
    });
  }

  #removeNode(path) {
    const { acl } = this.nodes.get(path);
    this.nodes.delete(path);
    this.#recordChildChange('deleted', path, acl);
  }

  #recordChildChange(type, path, acl) {
    const parent = this.nodes.get(getParentPath(path));
    parent.cversion++;
    parent.pzxid = this.zxid;
    this.events.push({ type, path, acl }, { type: 'childrenChanged', path: getParentPath(path), acl: parent.acl });
  }

  #closeSession(id) {
    this.sessions.delete(id);
    for (const path of [...this.nodes.keys()].sort()) if (this.nodes.get(path).owner === id) this.#removeNode(path);
  }
}
