import { startReplica } from 'quorate';
import { memory } from 'quorate/adapters/memory';
import { group } from 'quorate/recipes';
import { config } from 'rxjs';
import { expect, onTestFinished, test } from 'vitest';
import { createTestCluster } from '../../support/cluster.ts';
import { recordEmissions, getText } from '../../support/observe.ts';

test('state is the last value of state$, which a closed client replays to a new subscriber', async () => {
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  const emissions = recordEmissions(client.state$, (state) => [state, client.state]);
  cluster.disconnect(client);
  await cluster.advance();
  await run(client.close());
  expect(emissions.values).toEqual(['connected', 'suspended', 'closed'].map((state) => [state, state]));
  expect(recordEmissions(client.state$)).toMatchObject({ values: ['closed'], isComplete: true });
});

test('a closed replica replays its status to a new subscriber', async () => {
  const replica = await startReplica(memory());
  await replica.close();
  expect(recordEmissions(replica.status$)).toMatchObject({ values: ['unavailable'], isComplete: true });
});

test('a subscriber that throws is reported, and affects neither the client nor other subscribers', async () => {
  const [thrown, reported] = [[], []];
  config.onUnhandledError = (error) => reported.push(error);
  onTestFinished(() => void (config.onUnhandledError = null));
  const { cluster, clients, run } = await createTestCluster(1);
  const [client] = clients;
  const streams = {
    state: client.state$,
    data: client.watchData('/a'),
    children: client.watchChildren('/a'),
    tree: client.watchTree('/a'),
    events: client.events('/a'),
  };
  for (const [name, stream] of Object.entries(streams)) {
    stream.subscribe(() => {
      thrown.push(name);
      throw name;
    });
  }
  const data = recordEmissions(streams.data, getText);
  await cluster.advance();
  await run(client.create('/a', 'one'));
  await cluster.expire(client);
  await run(client.set('/a', 'two'));
  await cluster.advance();
  expect(data.values).toEqual([undefined, 'one', 'two']);
  expect(new Set(thrown)).toEqual(new Set(Object.keys(streams)));
  await expect.poll(() => reported).toEqual(thrown);
});

test('a closed registration replays false to a new subscriber of isRegistered$', async () => {
  const { clients, run } = await createTestCluster(1);
  const registration = await run(group(clients[0], '/g').join({}));
  await run(registration.close());
  expect(recordEmissions(registration.isRegistered$)).toMatchObject({ values: [false], isComplete: true });
});
