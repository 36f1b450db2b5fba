import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32, gzipSync } from 'node:zlib';
import adler from 'adler-32';
import snappy from 'snappyjs';

// Writes Apache ZooKeeper's files from a simple model of its state. It shares no code with the importer.

const createFixedSizeEncoder = (bytes, write) => (value) => {
  const buffer = Buffer.alloc(bytes);
  write.call(buffer, value);
  return buffer;
};
export const encodeInt = createFixedSizeEncoder(4, Buffer.prototype.writeInt32BE);
const encodeLong = (value) =>
  createFixedSizeEncoder(8, Buffer.prototype.writeBigInt64BE)(BigInt.asIntN(64, BigInt(value)));
const concat = (...parts) => Buffer.concat(parts.flat(Infinity));
const encodeBuffer = (value) =>
  value === null ? encodeInt(-1) : concat(encodeInt(Buffer.byteLength(value)), Buffer.from(value));
const encodeList = (items, write) => concat(encodeInt(items.length), items.map(write));
const encodeAcl = (acl) =>
  encodeList(acl, ({ perms, scheme, id }) => concat(encodeInt(perms), encodeBuffer(scheme), encodeBuffer(id)));
const encodeChecksum = (bytes) => encodeLong(adler.buf(bytes) >>> 0);
const appendChecksum = (bytes) => concat(bytes, encodeChecksum(bytes), encodeBuffer('/'));
const getParentPath = (path) => path.slice(0, path.lastIndexOf('/')) || '/';

export const WORLD_ACL = [{ perms: 31, scheme: 'world', id: 'anyone' }];
export const CONTAINER_OWNER = 1n << 63n;
export const getTtlOwner = (ms) => (0xffn << 56n) | BigInt(ms);
const isSession = (owner) => owner !== 0n && owner !== CONTAINER_OWNER && owner >> 40n !== 0xff0000n;

const encodeStat = (node, order) =>
  order.map((name) => (/ersion|counter/.test(name) ? encodeInt : encodeLong)(node[name]));
const SNAPSHOT_STAT_FIELDS = ['czxid', 'mzxid', 'ctime', 'mtime', 'version', 'counter', 'aversion', 'owner', 'pzxid'];
const DIGEST_STAT_FIELDS = ['czxid', 'mzxid', 'pzxid', 'ctime', 'mtime', 'version', 'counter', 'aversion', 'owner'];

const COMPRESSORS = {
  '': (bytes) => bytes,
  '.gz': gzipSync,
  '.snappy': (bytes) => {
    const blocks = [];
    for (let offset = 0; offset < bytes.length; offset += 100)
      blocks.push(encodeBuffer(snappy.compress(bytes.subarray(offset, offset + 100))));
    return concat(Buffer.from('\x82SNAPPY\0', 'latin1'), encodeInt(1), encodeInt(1), blocks);
  },
};

export class ZooKeeperModel {
  digests;
  closedPaths;
  nodes = new Map();
  sessions = new Map();
  /** By file name: a snapshot's bytes, or a log's header and entries. */
  files = new Map();
  zxid = 0n;
  time = Date.now();
  #log;

  constructor({ epoch = 0n, digests = true, closedPaths = true } = {}) {
    Object.assign(this, { digests, closedPaths });
    for (const path of ['/', '/zookeeper', '/zookeeper/config', '/zookeeper/quota'])
      this.#putNode(path, '', WORLD_ACL, 0n, 0n, 0);
    this.takeSnapshot();
    this.zxid = epoch << 32n;
  }

  getChildPaths = (path) => [...this.nodes.keys()].filter((other) => other !== '/' && getParentPath(other) === path);

  /** Logs a transaction, for which `step` updates the model and returns `[type, body]`. */
  commit(step, session = 1n) {
    this.zxid++;
    this.time++;
    const [type, body] = step();
    const digest = this.digests && type !== -1 ? [encodeInt(2), encodeLong(this.#computeDigest())] : [];
    const payload = concat(
      encodeLong(session),
      encodeInt(0),
      encodeLong(this.zxid),
      encodeLong(this.time),
      encodeInt(type),
      body,
      digest,
    );
    if (!this.#log)
      this.files.set(
        `log.${this.zxid.toString(16)}`,
        (this.#log = [concat(Buffer.from('ZKLG'), encodeInt(2), encodeLong(0))]),
      );
    this.#log.push(concat(encodeChecksum(payload), encodeBuffer(payload), Buffer.of(0x42)));
  }

  create =
    (path, data = '', { acl = WORLD_ACL, owner = 0n, type = 1 } = {}) =>
    () => {
      const parent = this.nodes.get(getParentPath(path));
      Object.assign(parent, { counter: parent.counter + 1, pzxid: this.zxid });
      this.#putNode(path, data, acl, owner, this.zxid, this.time);
      const commonFields = [encodeBuffer(path), encodeBuffer(data), encodeAcl(acl)];
      if (owner === CONTAINER_OWNER) return [19, concat(commonFields, encodeInt(parent.counter))];
      if (owner === 0n || isSession(owner))
        return [type, concat(commonFields, Buffer.of(owner ? 1 : 0), encodeInt(parent.counter))];
      return [21, concat(commonFields, encodeInt(parent.counter), encodeLong(owner - getTtlOwner(0)))];
    };

  delete = (path) => () => {
    const { owner } = this.nodes.get(path);
    this.nodes.delete(path);
    this.nodes.get(getParentPath(path)).pzxid = this.zxid;
    return [owner === CONTAINER_OWNER ? 20 : 2, encodeBuffer(path)];
  };

  set =
    (path, data, type = 5) =>
    () => {
      const node = this.nodes.get(path);
      Object.assign(node, { data, version: node.version + 1, mzxid: this.zxid, mtime: this.time });
      return [type, concat(encodeBuffer(path), encodeBuffer(data), encodeInt(node.version))];
    };

  setAcl = (path, acl) => () => {
    const node = this.nodes.get(path);
    Object.assign(node, { acl, aversion: node.aversion + 1 });
    return [7, concat(encodeBuffer(path), encodeAcl(acl), encodeInt(node.aversion))];
  };

  check = (path) => () => [13, concat(encodeBuffer(path), encodeInt(0))];
  error = () => () => [-1, encodeInt(-101)];
  multi =
    (...steps) =>
    () => [
      14,
      encodeList(
        steps.map((step) => step()),
        ([type, body]) => concat(encodeInt(type), encodeBuffer(body)),
      ),
    ];
  failedMulti = (path) =>
    this.multi(
      () => [1, concat(encodeBuffer(path), encodeBuffer(''), encodeAcl(WORLD_ACL), Buffer.of(0), encodeInt(999))],
      this.error(),
    );

  openSession(id, timeoutMs = 30_000) {
    this.sessions.set(id, timeoutMs);
    this.commit(() => [-10, encodeInt(timeoutMs)], id);
  }

  closeSession(id) {
    this.sessions.delete(id);
    this.commit(() => {
      const paths = [...this.nodes].flatMap(([path, { owner }]) => (owner === id ? [path] : []));
      for (const path of paths) this.delete(path)();
      return [-11, this.closedPaths ? encodeList(paths, encodeBuffer) : concat()];
    }, id);
  }

  startNewEpoch() {
    this.zxid = ((this.zxid >> 32n) + 1n) << 32n;
    this.#log = undefined;
  }

  /** Rolls the log and takes a snapshot, calling `beforeEachZnode` to make it fuzzy. Returns the file name. */
  takeSnapshot({ beforeEachZnode = () => {}, suffix = '' } = {}) {
    const name = `snapshot.${this.zxid.toString(16)}${suffix}`;
    this.#log = undefined;
    const acls = [...new Set([...this.nodes.values()].map(({ acl }) => acl))].filter((acl) => acl !== WORLD_ACL);
    const parts = [Buffer.from('ZKSN'), encodeInt(2), encodeLong(-1)];
    parts.push(encodeList([...this.sessions], ([id, timeoutMs]) => concat(encodeLong(id), encodeInt(timeoutMs))));
    parts.push(encodeList(acls, (acl, key) => concat(encodeLong(key + 1), encodeAcl(acl))));
    const visit = (path) => {
      beforeEachZnode();
      const node = this.nodes.get(path);
      if (!node) return;
      const key = node.acl === WORLD_ACL ? -1 : acls.indexOf(node.acl) + 1 || 1000;
      parts.push(
        encodeBuffer(path === '/' ? '' : path),
        encodeBuffer(node.data),
        encodeLong(key),
        encodeStat(node, SNAPSHOT_STAT_FIELDS),
      );
      for (const child of this.getChildPaths(path)) visit(child);
    };
    visit('/');
    let bytes = appendChecksum(concat(parts, encodeBuffer('/')));
    if (this.digests)
      bytes = appendChecksum(concat(bytes, encodeLong(this.zxid), encodeInt(2), encodeLong(this.#computeDigest())));
    this.files.set(name, COMPRESSORS[suffix](appendChecksum(concat(bytes, encodeLong(this.zxid)))));
    return name;
  }

  /** Writes the files. Each log is padded with zeros, as ZooKeeper's are. */
  save(dataDir, logDir = dataDir) {
    for (const [name, content] of this.files) {
      const directory = join(name.startsWith('log') ? logDir : dataDir, 'version-2');
      mkdirSync(directory, { recursive: true });
      writeFileSync(join(directory, name), Array.isArray(content) ? concat(content, Buffer.alloc(5000)) : content);
    }
    return { dataDir, logDir };
  }

  /** The tree as a client would read it, in the format of `dumpZnodes`. */
  get expectedZnodes() {
    const entries = [...this.nodes].map(([path, { data, acl, counter, owner, ...stat }]) => {
      const numChildren = this.getChildPaths(path).length;
      const derived = { numChildren, cversion: 2 * counter - numChildren, dataLength: Buffer.byteLength(data ?? '') };
      return [
        path,
        { data: Buffer.from(data ?? '').toString('latin1'), acl, ...stat, ...derived, isEphemeral: isSession(owner) },
      ];
    });
    return Object.fromEntries(entries.filter(([path]) => path !== '/zookeeper/config'));
  }

  #putNode(path, data, acl, owner, zxid, time) {
    const stat = { czxid: zxid, mzxid: zxid, pzxid: zxid, ctime: time, mtime: time, version: 0, aversion: 0 };
    this.nodes.set(path, { data, acl, owner, counter: 0, ...stat });
  }

  #computeDigest() {
    let sum = 0;
    for (const [path, node] of this.nodes) {
      if (path.startsWith('/zookeeper/')) continue;
      sum += crc32(
        concat(
          Buffer.from(path === '/' ? '' : path),
          Buffer.from(node.data ?? ''),
          encodeStat(node, DIGEST_STAT_FIELDS),
        ),
      );
    }
    return sum;
  }
}
