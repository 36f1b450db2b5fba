export const range = (count) => Array.from({ length: count }, (_, index) => index);

/** Returns the sorted znode paths of an empty queue at `path`. */
export function getEmptyQueuePaths(path) {
  const names = ['active', 'added-1', 'added-16', 'clock', 'dead', 'delayed', 'expiring', 'ids', 'ready', 'ready-bell'];
  const moreNames = ['removed-1', 'removed-16', 'tickets', 'timer-bell', 'workers'];
  return [path, `${path}/v1`, ...[...names, ...moreNames].map((name) => `${path}/v1/${name}`)];
}

/** Returns the path of a waiting job that is smaller than 1 KiB and has had no attempts. */
export function getReadyJobPath(path, key) {
  return `${path}/v1/ready/${key
    .match(/^(..)(.{10})(..)(..)(..)(..)$/)
    .slice(1)
    .join('/')}-0-0-0`;
}

/** Creates a job handler that never finishes, and records its deliveries. */
export function createBlockingHandler() {
  const deliveries = [];
  const handler = (_job, delivery) => new Promise(() => deliveries.push(delivery));
  return { handler, deliveries };
}
