// Records operations in the format that check-history.ts reads.

/** Reads the monotonic clock that all processes on the machine share. */
export const getNowMs = () => Number(process.hrtime.bigint()) / 1e6;

/** Returns the state of one znode as a reply showed it. Each write's data is its id, so `value` identifies the write. */
export const createObservation = (path, value, stat) => ({
  path,
  value: `${value}`,
  version: stat.version,
  zxid: stat.mzxid,
});

/**
 * Runs `call`, which returns its observations, and returns the operation. For a write, `fields` has its `id`, the znodes
 * that it sets (`setPaths`), and the parents under which it creates a sequential child (`appendPaths`). The outcome is
 * `ok`, `unknown`, or `rejected` for any other error.
 */
export async function recordOperation(client, fields, call) {
  const operation = { setPaths: [], appendPaths: [], observations: [], ...fields, startMs: getNowMs() };
  try {
    Object.assign(operation, { observations: await call(), outcome: 'ok' });
  } catch (error) {
    const outcome = error.code === 'OUTCOME_UNKNOWN' ? 'unknown' : 'rejected';
    Object.assign(operation, { outcome, code: error.code ?? error.stack });
  }
  return Object.assign(operation, { endMs: getNowMs(), session: client.session.id });
}

export const isWrite = ({ setPaths, appendPaths }) => setPaths.length + appendPaths.length > 0;

/** Returns the data and stat of every znode in the subtree at `path`. */
export async function readTree(client, path) {
  const { data, stat } = await client.get(path);
  const names = stat.numChildren === 0 ? [] : await client.children(path);
  const subtrees = await Promise.all(names.map((name) => readTree(client, `${path === '/' ? '' : path}/${name}`)));
  return [{ path, value: `${data}`, stat }, ...subtrees.flat()];
}
