import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { connect } from 'quorate';
import { lock, readWriteLock } from 'quorate/recipes';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { getText } from '../support/observe.ts';
import { startApacheZooKeeper } from './apache-zookeeper.ts';
import { buildCuratorCommand, getPeerSourcePath } from './peer-process.ts';

const ROUNDS = 40;
const PEERS = {
  curator: buildCuratorCommand('CuratorPeer.java'),
  kazoo: ['/usr/bin/python3', getPeerSourcePath('kazoo_peer.py')],
};

let server, client;
beforeAll(async () => {
  server = await startApacheZooKeeper();
  client = await connect(server.targets[0], { sessionTimeoutMs: 30_000 });
});
afterAll(async () => {
  await client?.close();
  await server?.stop();
});

describe.each(['curator', 'kazoo'])('beside %s', (dialect) => {
  let peer, responses;
  beforeAll(() => {
    const [command, ...flags] = PEERS[dialect];
    peer = spawn(command, [...flags, server.targets[0]], { stdio: ['pipe', 'pipe', 'inherit'] });
    responses = createInterface(peer.stdout)[Symbol.asyncIterator]();
  });
  afterAll(() => void peer.kill('SIGKILL'));

  test.each([
    ['mutex', 'mutex'],
    ['write', 'write'],
    ['read', 'write'],
    ['write', 'read'],
  ])('our %s lock and its %s lock never overlap', async (quorateMode, peerMode) => {
    const path = `/${dialect}-${quorateMode}-${peerMode}`;
    const counter = await client.create(`${path}-count`, '0');
    const options = dialect === 'curator' ? {} : { dialect };
    const mutex =
      quorateMode === 'mutex' ? lock(client, path, options) : readWriteLock(client, path, options)[quorateMode];
    const incrementInPeer = async () => {
      peer.stdin.write(`${peerMode} ${path} ${counter}\n`);
      expect((await responses.next()).value).toBe('done');
    };
    const increment = async () => {
      const count = Number(getText(await client.get(counter)));
      // Widens the window in which overlapping holders would lose an update.
      await delay(2);
      await client.set(counter, String(count + 1));
    };

    const held = await mutex.acquire();
    const waiting = incrementInPeer();
    await expect.poll(() => client.children(path)).toHaveLength(2);
    await increment();
    expect((await lock(client, path).contenders()).map(({ isHolder }) => isHolder)).toEqual([true, false]);
    await Promise.all([held.release(), waiting]);

    const repeat = async (step) => {
      for (let round = 1; round < ROUNDS; round++) await step();
    };
    // kazoo 2.8's reader also waits for later writers, so it deadlocks with any concurrent writer, kazoo's included.
    const mustAlternate = dialect === 'kazoo' && peerMode === 'read';
    if (mustAlternate) await repeat(() => mutex.run(increment).then(incrementInPeer));
    else await Promise.all([repeat(incrementInPeer), repeat(() => mutex.run(increment))]);
    expect(getText(await client.get(counter))).toBe(String(2 * ROUNDS));
  });
});
