// Runs in a project that has installed the package, and not ioredis, so it fails on a missing file or dependency.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';
import { connect, startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { zab } from 'quorate/adapters/zab';
import { lock } from 'quorate/recipes';
import { serve } from 'quorate/server';

const COMMAND = 'node_modules/.bin/quorate';

const require = createRequire(import.meta.url);
const { exports, version } = require('quorate/package.json');
assert.throws(() => require.resolve('ioredis'), { code: 'MODULE_NOT_FOUND' });
for (const entry of Object.keys(exports)) assert.notDeepEqual(Object.keys(require(`quorate${entry.slice(1)}`)), []);
assert.equal(require('quorate').connect, connect);
assert.equal(execFileSync(COMMAND, ['--version'], { encoding: 'utf8' }).trim(), version);

async function writeUnderLock(target) {
  await using client = await connect(target);
  const path = await lock(client, '/lock').run((held) =>
    client.create('/row-', 'x', { sequential: true, guard: held }),
  );
  assert.equal((await client.get(path)).data.toString(), 'x');
}

const replica = await startReplica(zab({ dataDir: 'data' }));
const server = await serve(replica, { port: 0 });
for (const target of [memory(), replica, `127.0.0.1:${server.address.port}`]) await writeUnderLock(target);
await server.close();
await replica.close();

const dev = spawn(COMMAND, ['dev', '--port', '0', '--json'], { stdio: ['ignore', 'pipe', 'inherit'] });
const closed = once(dev, 'close');
try {
  const [line] = await once(createInterface(dev.stdout), 'line');
  await writeUnderLock(JSON.parse(line).servers);
} finally {
  dev.kill('SIGINT');
}
assert.deepEqual(await closed, [0, null]);
