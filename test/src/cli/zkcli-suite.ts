import { expect, test } from 'vitest';
import { parseJsonLines } from './support.ts';

const STAT_NAMES =
  'cZxid ctime mZxid mtime pZxid cversion dataVersion aclVersion ephemeralOwner dataLength numChildren'.split(' ');

const findStatNames = (text) => [...text.matchAll(/^(\w+) = /gm)].map(([, name]) => name);
const formatEvent = (type, path) => `WATCHER::\n\nWatchedEvent state:SyncConnected type:${type} path:${path}\n`;

/** Defines the tests that must pass on any server. `createRunner` resolves to a command runner on an empty tree. */
export function defineCommandTests(createRunner) {
  test('the commands of a ZooKeeper tutorial work unchanged', async () => {
    const { runCli } = await createRunner();
    const input = `create /seq_test/ ""
      create -s /seq_test/s "hello"
      create -s /seq_test/s "hello"
      ls /seq_test
      create /ephe_test/ ""
      create -e /ephe_test/e "hello"
      ls /ephe_test
      connect
      ls /ephe_test
      create /ephe_seq_test/ ""
      create -e -s /ephe_seq_test/s "hello"
      ls /ephe_seq_test
      get /
      create /test "hello"
      get /test
      set /test "hello world"
      create /test/a ""   
      get /test              
      get /test/a
      rmr /test
      sync /`;
    const { code, stdout, stderr } = await runCli('shell', { input });
    expect(stdout.split('\n')).toEqual([
      ...['Created /seq_test', 'Created /seq_test/s0000000000', 'Created /seq_test/s0000000001'],
      ...['[s0000000000, s0000000001]', 'Created /ephe_test', 'Created /ephe_test/e', '[e]', '[]'],
      ...['Created /ephe_seq_test', 'Created /ephe_seq_test/s0000000000', '[s0000000000]'],
      ...['', 'Created /test', 'hello', 'Created /test/a', 'hello world', '', 'Sync is OK', ''],
    ]);
    expect(findStatNames(stderr)).toEqual(Array(5).fill(STAT_NAMES).flat());
    expect(code).toBe(0);
    expect((await runCli('shell stat /test')).code).toBe(3);
  });

  test.each(['stat /a', 'ls2 /a', 'ls -s /a', 'get -s /a/', 'set -s /a x', 'getAcl -s /a'])(
    "%s prints the Stat with zkCli's field names",
    async (line) => {
      const { runCli, client } = await createRunner();
      const { stat } = await client.createWithStat('/a', 'x');
      const { stdout } = await runCli(`shell ${line}`);
      expect(findStatNames(stdout)).toEqual(STAT_NAMES);
      expect(stdout).toContain(`cZxid = 0x${stat.czxid.toString(16)}\n`);
      expect(stdout).toMatch(/^ctime = \w{3} \w{3} \d\d \d\d:\d\d:\d\d \S+ \d{4}$/m);
    },
  );

  test.each([
    ['get /a watch', 'cZxid', 'NodeDataChanged'],
    ['get -w /a', 'cZxid', 'NodeDataChanged'],
    ['stat /a watch', 'cZxid', 'NodeDataChanged'],
    ['ls /a watch', '[]', 'NodeChildrenChanged'],
    ['ls2 /a watch', '[]', 'NodeChildrenChanged'],
    ['ls -R -w /a', '/a', 'NodeChildrenChanged'],
  ])('%s sets a one-time watch for its kind of change', async (line, expectedOutput, type) => {
    const { startCli, client } = await createRunner();
    await client.create('/a');
    const shell = startCli('shell');
    shell.writeInput(`${line}\n`);
    await shell.waitForOutput(expectedOutput);
    for (const name of ['/a/1', '/a/2']) await Promise.all([client.set('/a', 'x'), client.create(name)]);
    await shell.waitForOutput(formatEvent(type, '/a'));
    shell.io.stdin.end('sync /\n');
    expect((await shell.exited).stdout.match(/WATCHER/g)).toHaveLength(1);
  });

  test('addWatch reports every change until it is removed', async () => {
    const { runCli } = await createRunner();
    const input = 'addWatch /a\ncreate /a\ncreate /a/b\nset /a/b x\nremovewatches /a\ndelete /a/b\nsync /';
    const events = parseJsonLines((await runCli('shell --json', { input })).stdout).flatMap(({ event }) => event ?? []);
    expect(events.map(({ type, path }) => `${type} ${path}`)).toEqual([
      'created /a',
      'created /a/b',
      'dataChanged /a/b',
    ]);
  });

  test('addauth, setAcl, getAcl, whoami, getEphemerals and getAllChildrenNumber work', async () => {
    const { runCli } = await createRunner();
    const input = `addauth digest ann:se:cret
      create -p -e /a/b/e
      getEphemerals /a
      getAllChildrenNumber /a
      setAcl -R /a auth::cdrwa
      whoami`;
    const { stdout } = await runCli('shell', { input });
    expect(stdout).toContain('Created /a/b/e\n[/a/b/e]\n2\nAuth scheme: User\n');
    expect(stdout).toContain('digest: ann\n');
    expect((await runCli('shell get /a/b')).code).toBe(5);
    expect(await runCli('tree')).toMatchObject({ code: 5, stdout: expect.stringContaining('a  (no permission)') });
    const env = { QUORATE_AUTH: 'ann:se:cret' };
    expect((await runCli('shell getAcl /a/b', { env })).stdout).toMatch(/^'digest,'ann:\S{28}\n: cdrwa\n$/);
  });

  test('tree, ls -R and deleteall traverse a subtree', async () => {
    const { runCli, client } = await createRunner();
    for (const path of ['/a/b/c', '/a/d']) await client.create(path, 'x\ny', { parents: true });
    expect((await runCli('tree /a -d')).stdout).toBe('/a\n├── b\n│   └── c = x\\ny\n└── d = x\\ny\n');
    expect(parseJsonLines((await runCli('tree /a -L 1 --json')).stdout)).toEqual(
      ['/a', '/a/b', '/a/d'].map((path) => ({ path })),
    );
    expect((await runCli('shell ls -R /a')).stdout).toBe('/a\n/a/b\n/a/d\n/a/b/c\n');
    expect((await runCli('shell deleteall /a')).code).toBe(0);
    expect(await client.exists('/a')).toBeUndefined();
  });

  test('watch prints each change under a path that does not exist yet', async () => {
    const { startCli, client } = await createRunner();
    const watch = startCli('watch /a -n 3');
    await watch.waitForOutput('Watching /a');
    await Promise.all([client.create('/a'), client.create('/a/b'), client.delete('/a/b'), client.delete('/a')]);
    const { code, stdout } = await watch.exited;
    expect([code, stdout.replace(/^\S+Z /gm, '')]).toEqual([0, 'created /a\ncreated /a/b\ndeleted /a/b\n']);
  });

  test('config publishes, lists and rolls back', async () => {
    const { runCli } = await createRunner();
    expect((await runCli('config get /c')).code).toBe(3);
    await runCli('config publish /c - --format yaml -m first --author ann', { input: 'rate: 1\n' });
    await runCli('config publish /c - --format json', { input: '{"rate": 2}' });
    expect((await runCli('config rollback /c 1 --if-latest 1')).code).toBe(4);
    expect((await runCli('config rollback /c 1')).stdout).toBe('Made release 3 of /c\n');
    expect(JSON.parse((await runCli('config get /c --json')).stdout)).toEqual({
      path: '/c',
      release: 3,
      value: { rate: 1 },
    });
    expect(JSON.parse((await runCli('config get /c --release 2')).stdout)).toEqual({ rate: 2 });
    expect((await runCli('config history /c')).stdout).toMatch(
      /\n3 .* rollback \(1\)\n2 .* publish\n1 .* publish +ann +first\n$/,
    );
  });

  test("lock exits with its command's exit code, and releases the lock", async () => {
    const { runCli, client } = await createRunner();
    const script = 'test "$QUORATE_LOCK_TOKEN" -gt 0 && exit 42';
    expect(await runCli(['lock', '/l', '--', 'sh', '-c', script])).toEqual({ code: 42, stdout: '', stderr: '' });
    expect(await client.children('/l').catch(() => [])).toEqual([]);
  });

  test('status reports a standalone server', async () => {
    const { runCli } = await createRunner();
    expect(await runCli('status')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/ standalone +0x[\da-f]+ +0 /),
    });
  });
}
