/** ZooKeeper's operation codes. */
export const Opcode = {
  error: -1,
  closeSession: -11,
  create: 1,
  delete: 2,
  exists: 3,
  getData: 4,
  setData: 5,
  getAcl: 6,
  setAcl: 7,
  getChildren: 8,
  sync: 9,
  ping: 11,
  getChildren2: 12,
  check: 13,
  multi: 14,
  create2: 15,
  reconfig: 16,
  checkWatches: 17,
  removeWatches: 18,
  createContainer: 19,
  createTtl: 21,
  multiRead: 22,
  auth: 100,
  setWatches: 101,
  sasl: 102,
  getEphemerals: 103,
  getAllChildrenNumber: 104,
  setWatches2: 105,
  addWatch: 106,
  whoAmI: 107,
  /** quorate's extensions, far from the codes that ZooKeeper assigns. */
  checkCzxid: 0x7101,
  readChanges: 0x7102,
} as const;

/** Reserved xids, outside the request sequence. A server may reply to these ahead of earlier requests. */
export const Xid = { event: -1, ping: -2, auth: -4, setWatches: -8 } as const;

/** `ephemeral` and `sequential` are combinable bits. The others are enumeration values. */
export const CreateFlags = { ephemeral: 1, sequential: 2, container: 4, ttl: 5, sequentialTtl: 6 } as const;

/** The protocol value of each watcher type is its index plus 1. */
export const WATCHER_TYPES = ['children', 'data', 'any', 'persistent', 'recursive'] as const;
