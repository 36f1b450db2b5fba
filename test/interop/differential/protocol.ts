// A ZooKeeper protocol codec that is independent of src/protocol, so that a bug there shows as a difference.
import { encodeBool, encodeBuffer, encodeInt, encodeLong } from '../../src/server/raw-client.ts';

const encodeList = (items, write) =>
  items === null ? encodeInt(-1) : Buffer.concat([encodeInt(items.length), ...items.map(write)]);
const encodeAcl = (entries) =>
  encodeList(entries, ([perms, scheme, id]) =>
    Buffer.concat([encodeInt(perms), encodeBuffer(scheme), encodeBuffer(id)]),
  );
const encodePaths = (items) => encodeList(items, encodeBuffer);

const FIELDS = {
  path: encodeBuffer,
  data: (data) => encodeBuffer(data === null ? null : Buffer.from(data, 'latin1')),
  acl: encodeAcl,
  flags: encodeInt,
  ttl: encodeLong,
  version: encodeInt,
  watch: encodeBool,
  mode: encodeInt,
  type: encodeInt,
  scheme: encodeBuffer,
  credentials: encodeBuffer,
  since: encodeLong,
  dataWatches: encodePaths,
  existWatches: encodePaths,
  childWatches: encodePaths,
  persistentWatches: encodePaths,
  recursiveWatches: encodePaths,
  joining: encodeBuffer,
  leaving: encodeBuffer,
  members: encodeBuffer,
  fromConfig: encodeLong,
  entries: (entries) =>
    Buffer.concat([
      ...entries.flatMap((entry) => [
        encodeInt(OPERATIONS[entry.op].code),
        encodeBool(false),
        encodeInt(-1),
        encodeBody(entry),
      ]),
      ...[encodeInt(-1), encodeBool(true), encodeInt(-1)],
    ]),
};

const CREATE = 'path data acl flags';
const SET_WATCHES = 'since dataWatches existWatches childWatches';
const defineOperation = (code, request = '', reply = '', overrides = {}) => ({ code, request, reply, ...overrides });
const WRITES = { isWrite: true };

export const OPERATIONS = {
  create: defineOperation(1, CREATE, 'path', WRITES),
  delete: defineOperation(2, 'path version', '', WRITES),
  exists: defineOperation(3, 'path watch', 'stat'),
  getData: defineOperation(4, 'path watch', 'data stat'),
  setData: defineOperation(5, 'path data version', 'stat', WRITES),
  getAcl: defineOperation(6, 'path', 'acl stat'),
  setAcl: defineOperation(7, 'path acl version', 'stat', WRITES),
  getChildren: defineOperation(8, 'path watch', 'names'),
  sync: defineOperation(9, 'path', 'path'),
  ping: defineOperation(11, '', '', { xid: -2 }),
  getChildren2: defineOperation(12, 'path watch', 'names stat'),
  check: defineOperation(13, 'path version'),
  multi: defineOperation(14, 'entries', 'results', WRITES),
  create2: defineOperation(15, CREATE, 'path stat', WRITES),
  reconfig: defineOperation(16, 'joining leaving members fromConfig', 'data stat'),
  checkWatches: defineOperation(17, 'path type'),
  removeWatches: defineOperation(18, 'path type'),
  createContainer: defineOperation(19, CREATE, 'path stat', WRITES),
  createTtl: defineOperation(21, `${CREATE} ttl`, 'path stat', WRITES),
  multiRead: defineOperation(22, 'entries', 'results'),
  auth: defineOperation(100, 'type scheme credentials', '', { xid: -4 }),
  setWatches: defineOperation(101, SET_WATCHES, '', { xid: -8 }),
  sasl: defineOperation(102, 'data', 'data'),
  getEphemerals: defineOperation(103, 'path', 'names'),
  getAllChildrenNumber: defineOperation(104, 'path', 'number'),
  setWatches2: defineOperation(105, `${SET_WATCHES} persistentWatches recursiveWatches`, '', { xid: -8 }),
  addWatch: defineOperation(106, 'path mode', 'number'),
  whoAmI: defineOperation(107, '', 'identities'),
  closeSession: defineOperation(-11, '', '', WRITES),
  unknown: defineOperation(999),
  error: defineOperation(-1, '', 'number'),
};

const splitFieldNames = (text) => text.match(/\w+/g) ?? [];
const encodeBody = (request) =>
  Buffer.concat(splitFieldNames(OPERATIONS[request.op].request).map((field) => FIELDS[field](request[field])));

export const isWrite = ({ op }) => OPERATIONS[op].isWrite === true;

/** Encodes a request frame. A positive `extraBytes` pads the body, and a negative one truncates it. */
export function encode(request, xid) {
  const { code, xid: fixedXid } = OPERATIONS[request.op];
  const body = encodeBody(request);
  const resizedBody = Buffer.alloc(Math.max(0, body.length + (request.extraBytes ?? 0)));
  body.copy(resizedBody);
  return encodeBuffer(Buffer.concat([encodeInt(fixedXid ?? xid), encodeInt(code), resizedBody]));
}

/** Each method reads the field of the same name in an operation's `reply` list. */
class Reader {
  rest;

  constructor(bytes) {
    this.rest = bytes;
  }

  take(length) {
    if (length > this.rest.length) throw new Error('Truncated frame: a field extends past its end');
    const taken = this.rest.subarray(0, length);
    this.rest = this.rest.subarray(length);
    return taken;
  }

  number = () => this.take(4).readInt32BE();
  long = () => this.take(8).readBigInt64BE();
  data = (encoding = 'latin1', length = this.number()) => (length < 0 ? null : this.take(length).toString(encoding));
  path = () => this.data('utf8');
  list = (read) => Array.from({ length: this.number() }, read);
  acl = () => this.list(() => [this.number(), this.path(), this.path()]);
  // ZooKeeper does not specify the order of these two lists.
  names = () => this.list(this.path).sort();
  identities = () => this.list(() => `${this.path()} ${this.path()}`).sort();

  stat() {
    const { number, long } = this;
    return {
      ...{ czxid: long(), mzxid: long(), ctime: long(), mtime: long() },
      ...{ version: number(), cversion: number(), aversion: number(), ephemeralOwner: long() },
      ...{ dataLength: number(), numChildren: number(), pzxid: long() },
    };
  }

  results() {
    for (const results = []; ;) {
      const [code, isDone, error] = [this.number(), this.take(1)[0], this.number()];
      if (isDone) return results;
      const op = Object.keys(OPERATIONS).find((name) => OPERATIONS[name].code === code);
      results.push({ op, error, ...this.body(op) });
    }
  }

  body(op) {
    return Object.fromEntries(splitFieldNames(OPERATIONS[op].reply).map((field) => [field, this[field]()]));
  }
}

const EVENTS = [undefined, 'created', 'deleted', 'dataChanged', 'childrenChanged'];

/** Decodes a server frame: an event, or the reply to `op`. */
export function decode(bytes, op) {
  const reader = new Reader(bytes);
  const header = { xid: reader.number(), zxid: reader.long(), error: reader.number() };
  const body =
    header.xid === -1
      ? { event: EVENTS[reader.number()], state: reader.number(), path: reader.path() }
      : { op, ...(header.error === 0 && reader.body(op)) };
  return { ...header, ...body, ...(reader.rest.length > 0 && { unread: reader.rest.toString('hex') }) };
}
