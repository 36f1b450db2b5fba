import { expect, test } from 'vitest';
import { encodeRecord, encodeEntryBatches, LOG_START } from '../../../../adapters/zab/format/log-record.ts';
import { encodeSnapshotParts } from '../../../../adapters/zab/format/snapshot-parts.ts';
import { resolveSettings } from '../../../../adapters/zab/options.ts';
import { History } from '../../../../adapters/zab/protocol/history.ts';
import { QuorumPeer } from '../../../../adapters/zab/protocol/quorum-peer.ts';
import { ListSink } from '../support.ts';

// These checks are defence in depth: correct peers rarely or never trigger them, so the peers' messages are scripted.

const createRecord = (previous, epoch) => encodeRecord(previous, epoch, 0, encodeEntryBatches([Buffer.from('x')]));

/** Creates server 2 of three, in epoch 5, with a disk that completes writes immediately. */
function createScriptedPeer() {
  const settings = resolveSettings({ id: 2, dataDir: '/unused', members: { 1: 'a', 2: 'b', 3: 'c' } });
  const bootstrapRecord = { ensembleId: 'e', membership: settings.configuredMembership, incarnations: [] };
  const state = {
    incarnation: 'i',
    bootstrapRecord,
    repairing: false,
    isCopy: false,
    acceptedEpoch: 5,
    currentEpoch: 5,
  };
  const [completions, sent, disconnectReasons, logMessages] = [[], [], [], []];
  const effects = {
    send: (_peer, message) => sent.push(message),
    disconnect: (_peer, reason) => disconnectReasons.push(reason),
    write: (_request, done) => completions.push(done),
    log: (_level, message) => logMessages.push(message),
  };
  const history = new History(settings.configuredMembership, 1000);
  const quorumPeer = new QuorumPeer(settings, effects, new ListSink(), { state, history, needsSnapshot: false });
  const receive = (peer, ...messages) => {
    for (const message of messages) {
      quorumPeer.onMessage(peer, message);
      for (quorumPeer.advance(0); completions.length > 0; quorumPeer.advance(0)) completions.shift()();
    }
  };
  quorumPeer.startElection('the server started');
  const createNotification = (leader, peerState) => ({ ...quorumPeer.notification, leader, peerState });
  return {
    quorumPeer,
    receive,
    createNotification,
    disconnectReasons,
    logMessages,
    getSent: (type) => sent.filter((message) => message.type === type),
  };
}

function createCandidate() {
  const script = createScriptedPeer();
  const info = { type: 'followerInfo', attempt: 1, acceptedEpoch: 7, repairing: false };
  script.receive(1, script.createNotification(1, 'looking'), script.createNotification(2, 'following'), info);
  return script;
}

function createFollower(epoch) {
  const script = createScriptedPeer();
  script.receive(3, script.createNotification(3, 'leading'), { type: 'leaderInfo', attempt: 1, epoch });
  return script;
}

test.each([
  ['a first ACKEPOCH', {}, 1],
  ['a repeated ACKEPOCH', { isRepeat: true }, 0],
  ['an ACKEPOCH with a later current epoch', { currentEpoch: 6 }, 0],
  ['an ACKEPOCH with a longer log', { last: { epoch: 5, counter: 1 } }, 0],
])(
  'a candidate synchronises only after a first ACKEPOCH with no more recent history: %s',
  (_, change, expectedDiffCount) => {
    const { receive, getSent } = createCandidate();
    expect(getSent('leaderInfo')).toMatchObject([{ epoch: 8 }]);
    receive(1, {
      type: 'ackEpoch',
      isRepeat: false,
      currentEpoch: 5,
      last: LOG_START,
      needsSnapshot: false,
      ...change,
    });
    expect(getSent('diff')).toHaveLength(expectedDiffCount);
  },
);

test.each([
  [4, []],
  [5, [{ isRepeat: true }]],
  [6, [{ isRepeat: false }]],
])('a follower that has accepted epoch 5 responds to epoch %i with %j', (epoch, expectedAcks) => {
  expect(createFollower(epoch).getSent('ackEpoch')).toMatchObject(expectedAcks);
});

test.each([
  ['a record after a gap', { type: 'proposal', record: createRecord(createRecord(LOG_START, 6).last, 6) }],
  ['a record from an epoch that it has not accepted', { type: 'proposal', record: createRecord(LOG_START, 7) }],
  ['a commit past the end of its log', { type: 'commit', upTo: { epoch: 6, counter: 1 } }],
])('a follower closes the link on %s', (_, message) => {
  const { quorumPeer, receive, disconnectReasons } = createFollower(6);
  receive(3, { type: 'diff', from: LOG_START }, message);
  expect(disconnectReasons).toHaveLength(1);
  expect(quorumPeer.history.last).toBe(LOG_START);
});

/** Creates a follower that has one committed record and has just accepted a new leader's epoch. */
function createFollowerWithRecord() {
  const script = createFollower(6);
  const committed = createRecord(LOG_START, 6);
  script.receive(
    3,
    { type: 'diff', from: LOG_START },
    { type: 'proposal', record: committed },
    { type: 'commit', upTo: committed.last },
  );
  script.receive(3, script.createNotification(3, 'looking'), script.createNotification(3, 'leading'), {
    type: 'leaderInfo',
    attempt: 2,
    epoch: 7,
  });
  return { ...script, last: committed.last };
}

test('a DIFF that would truncate committed history, or that continues a different history, is fatal', () => {
  const { receive, last } = createFollowerWithRecord();
  for (const from of [LOG_START, { ...last, hash: 1 }]) {
    expect(() => receive(3, { type: 'diff', from })).toThrow('disagree about committed history');
  }
});

test('a snapshot never replaces records that are newer than it', () => {
  const { quorumPeer, receive, disconnectReasons, last } = createFollowerWithRecord();
  for (const part of encodeSnapshotParts(quorumPeer.history.snapshotHeader, []))
    receive(3, { type: 'snapshotPart', part });
  expect(disconnectReasons).toEqual(["Snapshot 0x0 is older than this server's last zxid 0x600000001"]);
  expect(quorumPeer.history.last).toEqual(last);
});

test("a follower keeps a commit that arrives together with its leader's last notification", () => {
  const { quorumPeer, receive, createNotification } = createFollower(6);
  const proposed = createRecord(LOG_START, 6);
  receive(3, { type: 'diff', from: LOG_START }, { type: 'newLeader' }, { type: 'proposal', record: proposed });
  quorumPeer.onMessage(3, { type: 'commit', upTo: proposed.last });
  receive(3, createNotification(3, 'draining'));
  expect(quorumPeer.history.committed).toEqual(proposed.last);
});

test('a leader steps down when a peer has applied a later membership, and does not lead again', () => {
  const { quorumPeer, receive, createNotification, logMessages } = createCandidate();
  receive(
    1,
    { type: 'ackEpoch', isRepeat: false, currentEpoch: 5, last: LOG_START, needsSnapshot: false },
    { type: 'ackNewLeader', durable: LOG_START },
  );
  expect(quorumPeer.role.peerState).toBe('leading');
  const membership = { ...quorumPeer.history.membership, version: { epoch: 5, counter: 9 } };
  receive(4, { ...createNotification(5, 'following'), membership });
  expect(quorumPeer.role.peerState).toBe('looking');
  quorumPeer.onLinkDown(4);
  receive(1, createNotification(1, 'looking'));
  expect(quorumPeer.role.peerState).toBe('looking');
  quorumPeer.onTick(5000);
  expect(logMessages.at(-1)).toContain('a peer has reported a more recent history');
});

test('an election among copies names a voter that runs 0.1.0, even if it connects after the first warning', () => {
  const { quorumPeer, receive, createNotification, logMessages } = createScriptedPeer();
  quorumPeer.state = { ...quorumPeer.state, isCopy: true };
  receive(3, { ...createNotification(3, 'looking'), currentEpoch: 4 });
  quorumPeer.onTick(5000);
  receive(1, { ...createNotification(1, 'looking'), repairing: false, isCopy: undefined });
  for (let count = 0; count < 2; count++) {
    quorumPeer.onTick(500);
    quorumPeer.advance(0);
  }
  expect(quorumPeer.role.peerState).toBe('looking');
  expect(logMessages.filter((message) => message.startsWith('No leader'))).toEqual([
    expect.stringMatching(/every voter with valid data$/),
    expect.stringContaining('Upgrade server 1:'),
  ]);
});
