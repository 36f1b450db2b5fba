import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const { exports } = JSON.parse(readFileSync(new URL('package.json', import.meta.url), 'utf8'));

// Tests import the public names, which resolve to the source instead of the build.
const alias = Object.entries(exports).map(([name, built]) => ({
  find: new RegExp(`^quorate${name.slice(1)}$`),
  replacement: fileURLToPath(new URL(built.replace('./dist/', '').replace(/\.js$/, '.ts'), import.meta.url)),
}));

const root = fileURLToPath(new URL('.', import.meta.url)).replaceAll('\\', '/');

/**
 * With `--mode built`, which is for a `dist` that has just been built, Node loads the library from there directly.
 * Otherwise each process requests the source from Vite one file at a time, which is slow on a busy machine.
 */
const builtLibrary = {
  name: 'built-library',
  enforce: 'pre',
  config: () => ({ test: { server: { deps: { external: [/\/dist\/(src|adapters|recipes)\//] } } } }),
  async resolveId(name, importer) {
    const resolved = await this.resolve(name, importer);
    const path = resolved?.id.startsWith(root) ? resolved.id.slice(root.length) : '';
    return /^(src|adapters|recipes)\//.test(path) ? `${root}dist/${path.replace(/\.ts$/, '.js')}` : resolved;
  },
};

/** Files that mock a module, or that spy on a built-in, and so need a process of their own. */
const ISOLATED = [
  'test/src/client/in-process.test.ts',
  'test/src/replica/version-wrap.test.ts',
  'test/src/data-tools/{races,restore}.test.ts',
  'test/adapters/zab/transport/{tcp,tls}.test.ts',
  'test/recipes/int32-overflow.test.ts',
];

/** Files whose tests are `sized`: small in the main project, and large in a project of their own. */
const SIZED = [
  'test/e2e/{durability,limits}.test.ts',
  'test/recipes/queue/cost.test.ts',
  'test/simulation/seeds.test.ts',
];
const FULL_SIZE_ONLY = ['test/e2e/session-limit.test.ts'];

// Short tests keep changing what is hot, so V8 optimises the same code repeatedly. Inlining makes that expensive.
const execArgv = ['--no-turbo-inlining'];

export default defineConfig(({ mode }) => ({
  resolve: { alias },
  test: {
    // Half of the time is spent waiting on sockets, timers and processes.
    maxWorkers: Math.min(12, 2 * availableParallelism() + 1),
    restoreMocks: true,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { requireAssertions: true, poll: { timeout: 30_000, interval: 10 } },
    projects: [
      // These files share their processes, since loading and compiling the library afresh for each doubles their cost.
      {
        extends: true,
        plugins: mode === 'built' ? [builtLibrary] : [],
        test: {
          name: 'main',
          include: ['test/**/*.test.ts'],
          exclude: ['test/interop/**', ...ISOLATED, ...FULL_SIZE_ONLY],
          isolate: false,
          execArgv,
        },
      },
      { extends: true, test: { name: 'isolated', include: ISOLATED, execArgv } },
      {
        extends: true,
        test: { name: 'full-size', include: [...SIZED, ...FULL_SIZE_ONLY], provide: { isFullSize: true } },
      },
      { extends: true, test: { name: 'interop', include: ['test/interop/**/*.test.ts'], fileParallelism: false } },
    ],
  },
}));
