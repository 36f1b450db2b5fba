// Tests the built package from a user's project, with and without ioredis.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempDisposableSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const root = fileURLToPath(new URL('../../../', import.meta.url));
const { dependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const TSC = join(root, 'node_modules/@typescript/native/bin/tsc');
const TSC_FLAGS = ['--strict', '--module', 'nodenext', '--types', 'node', '--lib', 'es2023', '--skipDefaultLibCheck'];

/** Compiles and runs `source` in a project that has quorate and `packages`, and returns the output of each step that fails. */
function compileAndRun(source, packages, flags = []) {
  using directory = mkdtempDisposableSync(join(tmpdir(), 'quorate-user-'));
  const project = directory.path;
  for (const name of ['dist', 'package.json']) {
    cpSync(join(root, name), join(project, 'node_modules/quorate', name), { recursive: true });
  }
  for (const name of [...Object.keys(dependencies), '@types/node', ...packages]) {
    mkdirSync(dirname(join(project, 'node_modules', name)), { recursive: true });
    symlinkSync(join(root, 'node_modules', name), join(project, 'node_modules', name));
  }
  writeFileSync(join(project, 'main.mts'), source);
  return [[TSC, ...TSC_FLAGS, ...flags, 'main.mts'], ['main.mjs']]
    .map((args) => spawnSync(process.execPath, args, { cwd: project, encoding: 'utf8' }))
    .filter(({ status }) => status !== 0)
    .map(({ stdout, stderr }) => stdout + stderr);
}

test('without ioredis, the adapter imports and its types check', () => {
  expect(compileAndRun("export { redis } from 'quorate/adapters/redis';", [])).toEqual([]);
});

test('the types accept a Redis and a Cluster from ioredis 5 and 6', () => {
  const source = `
    import type * as v5 from 'ioredis5';
    import type * as v6 from 'ioredis';
    import { redis } from 'quorate/adapters/redis';
    export const createAdapter = (client: v5.Redis | v5.Cluster | v6.Redis | v6.Cluster) => redis(client);`;
  expect(compileAndRun(source, ['ioredis', 'ioredis5'], ['--skipLibCheck'])).toEqual([]);
});
