import { connect, OutcomeUnknownError } from 'quorate';
import { expect, onTestFinished, test } from 'vitest';
import { startEnsemble } from '../../docs/examples/tour/ensemble.ts';
import { selectTestSize } from '../support/test-size.ts';

const WRITERS_PER_SERVER = 40;
const WRITES_BEFORE_KILL = selectTestSize({ small: 500, full: 3000 });
const ROUNDS = selectTestSize({ small: 1, full: 3 });

/** Writes through one server until it dies. Each write is a multi, so that a partial write is detectable. */
async function writeUntilKilled(server, prefix, acknowledged) {
  const client = await connect(server.address);
  const stop = new AbortController();
  let count = 0;
  const runWriter = async () => {
    for (;;) {
      const path = `/${prefix}-${count++}`;
      const operations = [
        { op: 'create', path, data: path.repeat(10) },
        { op: 'set', path: '/', data: '' },
      ];
      await client.multi(operations, { signal: stop.signal });
      acknowledged.push(path);
    }
  };
  const errors = await Promise.all(
    Array.from({ length: WRITERS_PER_SERVER }, () => runWriter().catch((error) => (stop.abort(), error))),
  );
  await client.close();
  return errors.some((error) => error instanceof OutcomeUnknownError);
}

test.each([3, 1])('every acknowledged write survives SIGKILL of all %i servers under load', async (size) => {
  const ensemble = await startEnsemble({ size });
  onTestFinished(() => ensemble.close());
  const acknowledged = [];
  for (let round = 1; round <= ROUNDS; round++) {
    const target = acknowledged.length + WRITES_BEFORE_KILL;
    const loads = ensemble.servers.map((server) => writeUntilKilled(server, `${round}-${server.id}`, acknowledged));
    await expect.poll(() => acknowledged.length).toBeGreaterThan(target);
    await Promise.all(ensemble.servers.map((server) => server.stop('SIGKILL')));
    expect(await Promise.all(loads)).toContain(true);

    await ensemble.start();
    for (const server of ensemble.servers) {
      await using client = await connect(server.address);
      const names = new Set(await client.children('/'));
      expect(acknowledged.filter((path) => !names.has(path.slice(1)))).toEqual([]);
      expect((await client.exists('/')).version).toBe(names.size - 1);
      expect(String((await client.get(acknowledged.at(-1))).data)).toBe(acknowledged.at(-1).repeat(10));
    }
  }
});
