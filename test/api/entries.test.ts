import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { QuorateError, RefusalError } from 'quorate';
import { expect, test } from 'vitest';
import { pages, root } from '../docs/code-blocks.ts';

const { exports } = JSON.parse(readFileSync(`${root}package.json`, 'utf8'));
const entries = Object.keys(exports).flatMap((name) => (name.endsWith('.json') ? [] : [`quorate${name.slice(1)}`]));
const modules = await Promise.all(entries.map((entry) => import(/* @vite-ignore */ entry)));

test('the entries export these values and no others', () => {
  const lines = entries.map((entry, index) => `${entry}: ${Object.keys(modules[index]).sort().join(' ')}`);
  expect(lines).toMatchInlineSnapshot(`
    [
      "quorate: BadArgumentsError BadVersionError CREATOR_ACL ChangeInProgressError ClosedError ConnectFailedError ConnectionLossError HoldLostError InvalidAclError MalformedDataError NetworkError NoAuthError NoChildrenForEphemeralsError NoNodeError NoQuorumError NodeExistsError NotEmptyError OPEN_ACL OutcomeUnknownError Permission QuorateError QuotaExceededError RefusalError RemovedError RequestTooLargeError ServerRefusedError SessionExpiredError ThrottledError TimeoutError connect digestAclEntry localFile startReplica",
      "quorate/server: serve",
      "quorate/recipes: InvalidConfigError QueueFullError ReleaseConflictError SizeMismatchError barrier configCentre counter doubleBarrier election group lock multiLock partitioner queue readWriteLock semaphore service singleton uniqueIds",
      "quorate/adapters/memory: memory",
      "quorate/adapters/zab: MAX_PEER_FRAME_BYTES StorageError inProcess seedFolder tcp zab",
      "quorate/adapters/redis: redis",
      "quorate/testing: VirtualClock adapterConformance seededRandom testCluster transportConformance",
    ]
  `);
});

test("each error's code matches its class name, and is documented", () => {
  const docs = pages.map((page) => readFileSync(root + page, 'utf8')).join('\n');
  const classes = modules.flatMap(Object.values).filter((each) => each.prototype instanceof QuorateError);
  for (const Class of classes.filter((each) => each !== RefusalError)) {
    const code = Class.name
      .replace(/Error$/, '')
      .replace(/\B[A-Z]/g, '_$&')
      .toUpperCase();
    expect(new Class('', [])).toMatchObject({ name: Class.name, code });
    expect(docs.includes(`\`${code}\``), `${code} in the docs`).toBe(true);
  }
});

test('the client and the recipes do not load the tree, the server or the command line', async () => {
  const script = fileURLToPath(new URL('print-loaded-files.ts', import.meta.url));
  const imports = ['quorate', 'quorate/recipes', 'quorate/server', 'commander'];
  const { stdout } = await promisify(execFile)(process.execPath, [script, ...imports], { maxBuffer: 2 ** 24 });
  const [client, recipes, server, commander] = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const getPackageNames = (files) =>
    [...new Set(files.flatMap((file) => /.*node_modules\/([^/]+)/.exec(file)?.[1] ?? []))].sort();
  const getServerFiles = (files) =>
    files.filter((file) => /\/dist\/(src\/(tree|collections|server|data-tools|cli|testing)|adapters)\//.test(file));

  const allowed = ['immutable', 'rxjs'];
  expect(getPackageNames(client).filter((name) => !allowed.includes(name))).toEqual([]);
  expect(getPackageNames(recipes).filter((name) => !allowed.includes(name))).toEqual(['croner']);
  expect(getServerFiles(recipes)).toEqual([]);
  // Positive controls: both filters can match.
  expect(getServerFiles(server)).not.toEqual([]);
  expect(getPackageNames(commander)).toContain('commander');
});

test('the server command loads no client, recipe or shell', async () => {
  const args = [
    `${root}test/api/print-loaded-files.ts`,
    '../../dist/src/cli/program.js',
    '../../dist/src/cli/commands/server.js',
    '../../dist/src/replica/replica.js',
  ];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  const files = JSON.parse(stdout.trim().split('\n').at(-1));
  const forbiddenPattern =
    /dist\/(recipes|src\/client|src\/cli\/shell)\/|node_modules\/(yaml|@prometheus-io|cli-progress|croner)\//;
  expect(files.filter((file) => forbiddenPattern.test(file))).toEqual([]);
  expect(files).toContainEqual(expect.stringContaining('/dist/src/replica/replica.js'));
});
