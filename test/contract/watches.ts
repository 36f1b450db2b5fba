import { digestAclEntry } from 'quorate';
import { firstValueFrom } from 'rxjs';
import { expect } from 'vitest';
import { recordEmissions, getText } from '../support/observe.ts';

const createTreeFormatter = (root) => (tree) =>
  Object.fromEntries([...tree].map(([path, znode]) => [path.slice(root.length), getText(znode)]));
const createEventFormatter = (root) => (event) => `${event.type} ${event.path.slice(root.length)}`.trim();

export function defineWatchTests(test) {
  test('watchData emits each creation, change and deletion of a znode', async ({ client, root }) => {
    const path = `${root}/a`;
    const emissions = recordEmissions(client.watchData(path), getText);
    const steps = [
      () => {},
      () => client.create(path, 'one'),
      () => client.set(path, 'two'),
      () => client.delete(path),
      () => client.create(path, 'three'),
    ];
    for (const [index, step] of steps.entries()) {
      await step();
      await expect.poll(() => emissions.values).toHaveLength(index + 1);
    }
    expect(emissions.values).toEqual([undefined, 'one', 'two', undefined, 'three']);
  });

  test('watchData converges on the last of many rapid changes, in version order', async ({
    client,
    root,
    connectClient,
  }) => {
    const emissions = recordEmissions((await connectClient()).client.watchData(root), (znode) => znode.stat.version);
    await Promise.all(Array.from({ length: 200 }, () => client.set(root, 'x')));
    await expect.poll(emissions.last).toBe(200);
    expect(emissions.values).toEqual([...new Set(emissions.values)].sort((a, b) => a - b));
  });

  test("a late subscriber's first value shows the client's own writes", async ({ client, root }) => {
    recordEmissions(client.watchData(root));
    recordEmissions(client.watchTree(root));
    for (const text of ['one', 'two', 'three']) {
      await Promise.all([client.set(root, 'intermediate'), client.set(root, text)]);
      const [znode, tree] = await Promise.all(
        [client.watchData(root), client.watchTree(root)].map((stream) => firstValueFrom(stream)),
      );
      expect([getText(znode), getText(tree.get(root))]).toEqual([text, text]);
    }
  });

  test('watchChildren emits the child names after each change', async ({ client, root }) => {
    const path = `${root}/group`;
    const emissions = recordEmissions(client.watchChildren(path));
    await expect.poll(() => emissions.values).toEqual([undefined]);
    await client.create(`${path}/b`, '', { parents: true });
    await client.create(`${path}/a`);
    await expect.poll(emissions.last).toEqual(['a', 'b']);
    await client.delete(path, { recursive: true });
    await expect.poll(emissions.last).toBeUndefined();
  });

  test('events reports every change in order', async ({ client, root }) => {
    const persistentEvents = recordEmissions(client.events(`${root}/a`), createEventFormatter(root));
    const recursiveEvents = recordEmissions(client.events(root, { recursive: true }), createEventFormatter(root));
    await client.create(`${root}/a/b`, '', { parents: true });
    await Promise.all([client.set(`${root}/a`, '1'), client.set(`${root}/a`, '2'), client.set(`${root}/a/b`, '3')]);
    await client.delete(`${root}/a`, { recursive: true });
    const changes = ['dataChanged /a', 'dataChanged /a'];
    expect(persistentEvents.values).toEqual([
      'created /a',
      'childrenChanged /a',
      ...changes,
      'childrenChanged /a',
      'deleted /a',
    ]);
    expect(recursiveEvents.values).toEqual([
      'created /a',
      'created /a/b',
      ...changes,
      'dataChanged /a/b',
      'deleted /a/b',
      'deleted /a',
    ]);
  });

  test('watchTree gives immutable views that share what has not changed', async ({ client, root }) => {
    const subtreePath = `${root}/top`;
    const emissions = recordEmissions(client.watchTree(subtreePath));
    await expect.poll(() => emissions.last()?.size).toBe(0);
    await client.create(`${subtreePath}/a/b`, 'b', { parents: true });
    await client.create(`${subtreePath}/c`, 'c');
    await expect
      .poll(() => createTreeFormatter(subtreePath)(emissions.last()))
      .toEqual({ '': '', '/a': '', '/a/b': 'b', '/c': 'c' });
    const previousView = emissions.last();
    await client.delete(`${subtreePath}/a`, { recursive: true });
    await expect.poll(() => emissions.last().get(subtreePath).stat.numChildren).toBe(1);
    await expect.poll(() => emissions.last().children(subtreePath)).toEqual(['c']);
    expect(emissions.last().get(`${subtreePath}/c`)).toBe(previousView.get(`${subtreePath}/c`));
    expect(emissions.last().children(`${subtreePath}/a`)).toBeUndefined();
    expect([previousView.size, previousView.children(subtreePath)]).toEqual([4, ['a', 'c']]);
    const changed = emissions.values
      .slice(emissions.values.indexOf(previousView) + 1)
      .flatMap((view) => [...view.changed]);
    expect(new Set(changed)).toEqual(new Set([subtreePath, `${subtreePath}/a`, `${subtreePath}/a/b`]));
  });

  test('every watchTree view is a state that existed, and views arrive while writes continue', async ({
    client,
    root,
    connectClient,
  }) => {
    // Multi number `step` sets three znodes to `step`, and adds a parent with a child.
    const counterPaths = ['a', 'z', 'z/deep'].map((name) => `${root}/${name}`);
    const idlePaths = Array.from({ length: 300 }, (_, index) => `${root}/idle-${index}`);
    await client.multi([...counterPaths, ...idlePaths].map((path) => ({ op: 'create', path, data: '0' })));
    const { client: reader, whileDisconnected } = await connectClient();
    await reader.sync();
    let step = 0;
    let isWriting = true;
    const writeContinuously = async () => {
      while (isWriting) {
        const data = String(++step);
        await client.multi([
          ...counterPaths.map((path) => ({ op: 'set', path, data })),
          { op: 'create', path: `${root}/${data}` },
          { op: 'create', path: `${root}/${data}/child` },
        ]);
      }
    };
    const writers = Promise.all([1, 2, 3, 4].map(writeContinuously));
    const views = recordEmissions(reader.watchTree(root), (view) => [
      ...counterPaths.map((path) => Number(getText(view.get(path)))),
      (view.size - 304) / 2,
      view.get(root).stat.numChildren - 302,
    ]);
    const waitForViews = (count) => expect.poll(() => views.values.length).toBeGreaterThan(views.values.length + count);
    try {
      await waitForViews(5);
      await whileDisconnected();
      await waitForViews(5);
    } finally {
      isWriting = false;
      await writers;
    }
    await expect.poll(() => views.last()[0]).toBe(step);
    expect(views.values.filter((steps) => new Set(steps).size > 1)).toEqual([]);
  });

  test('watchTree views arrive while short-lived znodes are created and deleted', async ({
    client,
    root,
    connectClient,
    task,
    skip,
  }) => {
    skip(task.fullName.includes('Apache ZooKeeper'), 'Apache ZooKeeper has no readChanges');
    await client.create(`${root}/0`);
    const { client: reader, whileDisconnected } = await connectClient();
    // Multi number `step` replaces the only child, and sets the parent's data to the new name.
    let step = 0;
    let isWriting = true;
    const replaceChild = () =>
      client.multi([
        { op: 'delete', path: `${root}/${step}` },
        { op: 'create', path: `${root}/${++step}` },
        { op: 'set', path: root, data: String(step) },
      ]);
    await replaceChild();
    await reader.sync();
    const writers = Promise.all(
      Array.from({ length: 8 }, async () => {
        while (isWriting) await replaceChild();
      }),
    );
    const views = recordEmissions(reader.watchTree(root), (view) => [
      getText(view.get(root)),
      view.children(root).join(),
    ]);
    const waitForViews = (count) => expect.poll(() => views.values.length).toBeGreaterThan(views.values.length + count);
    try {
      await waitForViews(5);
      await whileDisconnected();
      await waitForViews(5);
    } finally {
      isWriting = false;
      await writers;
    }
    await expect.poll(() => views.last()[0]).toBe(String(step));
    expect(views.values.filter(([data, names]) => data !== names)).toEqual([]);
  });

  test('watches of every kind can share one path while others are added and removed', async ({
    client,
    root,
    connectClient,
  }) => {
    const { client: watcher, whileDisconnected } = await connectClient();
    let round = 0;
    const kinds = {
      data: [() => recordEmissions(watcher.watchData(root), getText), (emissions) => emissions.last() === `v${round}`],
      children: [() => recordEmissions(watcher.watchChildren(root)), (emissions) => emissions.last()?.length === round],
      tree: [() => recordEmissions(watcher.watchTree(root)), (emissions) => emissions.last()?.size === round + 1],
      persistent: [
        () => recordEmissions(watcher.events(root), createEventFormatter(root)),
        (emissions) => emissions.values.join() === 'dataChanged,dataChanged,childrenChanged',
      ],
      recursive: [
        () => recordEmissions(watcher.events(root, { recursive: true }), createEventFormatter(root)),
        (emissions) => emissions.values.join() === `dataChanged,dataChanged,created /${round}`,
      ],
    };
    const active = new Map();
    const toggles =
      'data children persistent reconnect recursive reconnect data data tree recursive tree persistent tree persistent children children persistent tree data reconnect';
    for (const kind of toggles.split(' ')) {
      if (kind === 'reconnect') await whileDisconnected();
      else if (!active.has(kind)) active.set(kind, kinds[kind][0]());
      else active.delete((active.get(kind).stop(), kind));
      await watcher.sync();
      for (const name of ['persistent', 'recursive']) active.get(name)?.values.splice(0);
      await client.set(root, 'intermediate');
      await client.set(root, `v${++round}`);
      await client.create(`${root}/${round}`);
      await expect
        .poll(() => [...active].filter(([name, emissions]) => !kinds[name][1](emissions)), {
          message: `round ${round}`,
        })
        .toEqual([]);
    }
  });

  for (const outage of ['whileDisconnected', 'expireSession']) {
    test(`watches have caught up when the client is connected again (${outage})`, async ({
      client,
      root,
      connectClient,
    }) => {
      const peer = await connectClient();
      for (const name of ['changed', 'deleted', 'same', 'old/leaf'])
        await client.create(`${root}/${name}`, 'old', { parents: true });
      await peer.client.sync();
      const data = ['changed', 'deleted', 'same', 'created'].map((name) =>
        recordEmissions(peer.client.watchData(`${root}/${name}`), getText),
      );
      const children = recordEmissions(peer.client.watchChildren(root));
      const tree = recordEmissions(peer.client.watchTree(`${root}/old`), createTreeFormatter(`${root}/old`));
      const events = recordEmissions(peer.client.events(`${root}/transient`), createEventFormatter(root));
      await expect.poll(() => tree.values).toHaveLength(1);
      let valuesOnReconnect;
      await peer[outage](async () => {
        await client.set(`${root}/changed`, 'new');
        await client.delete(`${root}/deleted`);
        await client.create(`${root}/created`, 'new');
        await client.delete(await client.create(`${root}/transient`));
        await client.delete(`${root}/old/leaf`);
        await client.create(`${root}/old/a/b`, 'new', { parents: true });
        // Syncs every server. If the client reconnected to one that lags, the changes would legitimately arrive later.
        for (let server = 0; server < 3; server++) await (await connectClient()).client.sync();
        recordEmissions(
          peer.client.state$,
          () => (valuesOnReconnect = structuredClone([data.map(({ values }) => values), children.last(), tree.last()])),
        );
      });
      expect(valuesOnReconnect).toEqual([
        [['old', 'new'], ['old', undefined], ['old'], [undefined, 'new']],
        ['changed', 'created', 'old', 'same'],
        { '': '', '/a': '', '/a/b': 'new' },
      ]);
      await client.set(`${root}/same`, 'new');
      await client.create(`${root}/transient`);
      await expect.poll(data[2].last).toBe('new');
      await expect.poll(() => events.values).toEqual(['gap /transient', 'created /transient']);
    });
  }

  test('more watches than fit in one request are all restored', async ({ client, root, connectClient }) => {
    const { client: watcher, whileDisconnected } = await connectClient();
    const paths = Array.from({ length: 400 }, (_, index) => `${root}/${index}-${'x'.repeat(3000)}`);
    const emissions = paths.map((path) => recordEmissions(watcher.watchData(path), getText));
    await expect.poll(() => emissions.at(-1).values).toHaveLength(1);
    await watcher.sync();
    const createHalf = (parity) =>
      Promise.all(paths.filter((_, index) => index % 2 === parity).map((path) => client.create(path, 'x')));
    await whileDisconnected(() => createHalf(0));
    await createHalf(1);
    await expect.poll(() => emissions.filter((recording) => recording.last() === 'x').length).toBe(400);
  });

  test('a watch fails for an invalid path or a missing permission', async ({ client, root }) => {
    const path = await client.create(`${root}/private`, '', { acl: [digestAclEntry({ user: 'a', password: 'b' })] });
    const emissions = [
      client.watchData('a'),
      client.watchData(path),
      client.watchChildren(path),
      client.watchTree(path),
    ].map((stream) => recordEmissions(stream));
    await expect
      .poll(() => emissions.map(({ error }) => error?.code))
      .toEqual(['BAD_ARGUMENTS', 'NO_AUTH', 'NO_AUTH', 'NO_AUTH']);
    expect((await firstValueFrom(client.watchTree(root))).children(root)).toEqual([]);
  });
}
