// node-zookeeper-client (the `peer`) and our client, each with 256 requests in flight, on the same kind of warmed server.
import { once } from 'node:events';
import { promisify } from 'node:util';
import zookeeper from 'node-zookeeper-client';
import { connect } from 'quorate';
import { measureCallRate } from './measurements.ts';
import { createKeys, runLoad, withEnsemble } from './servers.ts';

const [IN_FLIGHT, KEYS] = [256, 10_000];
const SERVERS = { peer: 'Apache ZooKeeper', quorate: 'quorate server' };

async function connectPeer(hosts) {
  const client = zookeeper.createClient(hosts);
  client.connect();
  await once(client, 'connected');
  const [get, set] = [client.getData, client.setData].map((method) => promisify(method.bind(client)));
  return { get, set, close: () => client.close() };
}

export async function* measure(kind, options) {
  const { seconds, warmUp } = options;
  for (const [serverKind, serverName] of Object.entries(SERVERS)) {
    yield* withEnsemble(serverKind, { ...options, size: 1 }, async function* (ensemble) {
      await createKeys(ensemble, '/b', KEYS);
      await runLoad(ensemble, { mode: 'mix:50', keys: KEYS, seconds: warmUp, parent: '/b' });
      const client = await (kind === 'peer' ? connectPeer : connect)(ensemble.hosts);
      const data = Buffer.alloc(100);
      let calls = 0;
      const getNextPath = () => `/b/k${calls++ % KEYS}`;
      for (const [name, target, call] of [
        ['Gets', 3, () => client.get(getNextPath())],
        ['Sets', 2, () => client.set(getNextPath(), data)],
      ]) {
        await measureCallRate(IN_FLIGHT, seconds, call);
        yield {
          name: `${name} on ${serverName}`,
          value: await measureCallRate(IN_FLIGHT, seconds, call),
          unit: '/s',
          target,
        };
      }
      await client.close();
    });
  }
}
