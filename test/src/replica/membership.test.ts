import { digestAclEntry } from 'quorate';
import { expect, test } from 'vitest';
import { set } from '../../support/requests.ts';
import { startCluster } from './harness.ts';

const CONFIG_PATH = '/zookeeper/config';
const INITIAL_MEMBERSHIP = { version: 0n, members: [{ id: 1, address: 'a:2888', role: 'voter' }] };

test.each(['mine', ''])(
  'repeating the initial membership does not undo a write of %j to the config znode',
  async (data) => {
    const superDigest = digestAclEntry({ user: 'root', password: 'p' }).id;
    const { log, open, leader, follower } = await startCluster({ superDigest });
    for (const { sink } of log.members) sink.onMembership(INITIAL_MEMBERSHIP, 0);
    await (await open()).send({ op: 'auth', scheme: 'digest', credentials: 'root:p' }, set(CONFIG_PATH, data));

    // An adapter repeats the membership like this after a restart from a snapshot.
    log.members[1].sink.onMembership(INITIAL_MEMBERSHIP, 0);
    for (const { tree } of [leader, follower]) expect(tree.nodes.get(CONFIG_PATH)).toMatchObject({ data, version: 0 });
  },
);
