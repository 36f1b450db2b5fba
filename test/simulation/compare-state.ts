import { toStat } from '../../src/model/stat.ts';
import { compareZxids, joinZxid } from '../../src/model/zxid.ts';

const toZxid = ({ epoch, counter }) => joinZxid(epoch, counter);
const joinSorted = (set = []) => [...set].sort().join();
const isSameStamp = (a, b) => compareZxids(a, b) === 0 && a.timeMs === b.timeMs;

/** Whether `actual` has every field of `expected`, at any depth. Much faster than Node's deep equality. */
function matchesObject(actual, expected) {
  if (typeof expected !== 'object' || expected === null) return actual === expected;
  if (typeof actual !== 'object' || actual === null || actual.length !== expected.length) return false;
  for (const key in expected) if (!matchesObject(actual[key], expected[key])) return false;
  return true;
}

/** Whether a replica's `result` equals the model's. The stat may be omitted if `request` did not ask for it. */
export function isExpectedResult(result, expected, request) {
  const { stat, names, results, ...otherFields } = expected;
  if (!matchesObject(result, otherFields)) return false;
  if (names && !matchesObject(result.names(), names)) return false;
  if (stat && request.withStat !== false && !(result.stat && matchesObject(toStat(result.stat), stat))) return false;
  const isExpectedAtIndex = (item, index) => isExpectedResult(result.results[index], item, request.operations[index]);
  return !results || results.every(isExpectedAtIndex);
}

/** Names the first difference between two trees. Znodes are left to `findModelDifference`. */
export function findTreeDifference(a, b) {
  if (a === b) return undefined;
  for (const field of ['lastSessionId', 'maxBytes', 'bytes', 'nearVersionWrapCount'])
    if (a[field] !== b[field]) return field;
  if (joinSorted(a.expiryCandidates) !== joinSorted(b.expiryCandidates)) return 'expiryCandidates';
  if (!isSameStamp(a.stamp, b.stamp)) return 'stamp';
  const isSameSession = (session, id) =>
    matchesObject(b.sessions.get(id), session) &&
    joinSorted(a.ephemerals.get(id)) === joinSorted(b.ephemerals.get(id)) &&
    isSameStamp(a.lastRenewals.get(id), b.lastRenewals.get(id));
  return a.sessions.size === b.sessions.size && a.sessions.every(isSameSession) ? undefined : 'sessions';
}

function matchesModelNode(node, modelNode) {
  return (
    node.data === modelNode.data &&
    node.version === modelNode.version &&
    node.aversion === modelNode.aversion &&
    node.childrenCreated === modelNode.sequence &&
    node.expiryPolicy === modelNode.expiryPolicy &&
    (node.owner ?? 0) === modelNode.owner &&
    node.created.timeMs === modelNode.ctime &&
    node.modified.timeMs === modelNode.mtime &&
    toZxid(node.created) === modelNode.czxid &&
    toZxid(node.modified) === modelNode.mzxid &&
    toZxid(node.childrenChanged) === modelNode.pzxid &&
    matchesObject(node.acl, modelNode.acl)
  );
}

/** Names the first difference between `tree` and the model's `nodes`, and its `sessions` if they are given. */
export function findModelDifference(tree, nodes, sessions) {
  if (tree.nodes.size !== nodes.size) return 'the znode count';
  let childCount = 0;
  for (const [path, modelNode] of nodes) {
    const node = tree.nodes.get(path);
    if (!node || !matchesModelNode(node, modelNode)) return path;
    if (node.owner !== null && !tree.sessions.has(node.owner)) return `${path}, whose owner session does not exist`;
    for (const name of node.children) if (!nodes.has(`${path === '/' ? '' : path}/${name}`)) return `${path}/${name}`;
    childCount += node.children.size;
  }
  if (childCount !== nodes.size - 1) return 'the total child count';
  if (!sessions) return undefined;
  for (const [id, { lastRenewal, ...session }] of sessions) {
    const isEqual = matchesObject(tree.sessions.get(id), session) && toZxid(tree.lastRenewals.get(id)) === lastRenewal;
    if (!isEqual) return `session ${id}`;
  }
  return tree.sessions.size === sessions.size ? undefined : 'the session count';
}
