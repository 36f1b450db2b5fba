// Jobs per second through a queue, as peers/CuratorLoad.java measures them: 100-byte jobs, and a session for each producer and consumer.
import { queue } from 'quorate/recipes';

function putMany(producer, path, count) {
  const jobs = queue(producer, path);
  return Promise.all(Array.from({ length: count }, () => jobs.put(Buffer.alloc(100))));
}

/** Times `count` deliveries. `produce` runs once the consumers have started. */
async function measureDeliveryRate(consumers, path, count, produce) {
  const seen = new Set();
  const { promise: finished, resolve: finish } = Promise.withResolvers();
  const handler = (_job, { key }) => seen.add(key).size === count && finish(performance.now());
  const running = await Promise.all(consumers.map((client) => queue(client, path).consume(handler)));
  const [startMs, initialCount] = [performance.now(), seen.size];
  const [endMs] = await Promise.all([finished, produce?.()]);
  await Promise.all(running.map((consumer) => consumer.close()));
  return ((count - initialCount) * 1000) / (endMs - startMs);
}

/** From the first put to the last delivery. */
export function measureQueueRate([producer, ...consumers], path, count) {
  return measureDeliveryRate(consumers, path, count, () => putMany(producer, path, count));
}

/** The rate of consuming the first `count` jobs of `backlog`. */
export async function measureBacklogRate([producer, ...consumers], path, count, backlog) {
  await putMany(producer, path, backlog);
  const rate = await measureDeliveryRate(consumers, path, count);
  await queue(producer, path).purge();
  return rate;
}
