import { OPEN_ACL } from '../../src/model/acl.ts';

// Builders of the internal request objects that the tree, the replica and the protocol take, each named after its op.
export const create = (path, options = {}) => ({
  op: 'create',
  path,
  data: '',
  acl: OPEN_ACL,
  lifetime: 'persistent',
  sequential: false,
  withStat: false,
  ...options,
});
export const set = (path, data, version = -1) => ({ op: 'set', path, data, version });
export const remove = (path, version = -1) => ({ op: 'delete', path, version });
export const check = (path, version = -1) => ({ op: 'check', path, version });
export const multi = (...operations) => ({ op: 'multi', operations });
export const get = (path, watch = false) => ({ op: 'get', path, watch });
export const exists = (path, watch = false) => ({ op: 'exists', path, watch });
export const children = (path, watch = false) => ({ op: 'children', path, watch, withStat: false });
export const addWatch = (path, recursive = false) => ({ op: 'addWatch', path, recursive });
export const setWatches = (since, pathLists) => ({
  op: 'setWatches',
  since,
  data: [],
  absent: [],
  children: [],
  persistent: [],
  recursive: [],
  ...pathLists,
});
export const createHandshake = (fields = {}) => ({
  sessionId: 0n,
  password: new Uint8Array(16),
  timeoutMs: 6000,
  lastZxidSeen: 0n,
  ...fields,
});

/** A znode name with a protection prefix, as the recipes create. A hold on such a znode sets no watch. */
export const PROTECTED_NODE_NAME = '_c_0f8e9c1a-55d2-7b3e-a1c4-9d2e6b7f3a10-mine';
