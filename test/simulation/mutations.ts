// The mutations for mutation testing of the simulator: each violates one rule of the production source, and the
// simulator must detect it. Patches match source text, so a change to a patched line needs the same change here.

/** Replaces `text`, which must occur exactly once in `file`. */
type Patch = readonly [file: string, text: string, replacement: string];

interface Mutation {
  /** The rule that the patches violate. */
  readonly rule: string;
  /** A second rule that is violated too, because it would otherwise mask the violation of the first. */
  readonly coveredBy?: string;
  readonly patches: readonly Patch[];
}

const createPatcher =
  (file: string) =>
  (text: string, replacement: string): Patch => [file, text, replacement];

const patchElection = createPatcher('adapters/zab/protocol/election.ts');
const patchFollower = createPatcher('adapters/zab/protocol/follower.ts');
const patchHistory = createPatcher('adapters/zab/protocol/history.ts');
const patchLeader = createPatcher('adapters/zab/protocol/leader.ts');
const patchLearnerSender = createPatcher('adapters/zab/protocol/learner-sender.ts');
const patchMembership = createPatcher('adapters/zab/protocol/membership.ts');
const patchQuorumPeer = createPatcher('adapters/zab/protocol/quorum-peer.ts');
const patchDataDirectory = createPatcher('adapters/zab/storage/data-directory.ts');
const patchServerStorage = createPatcher('adapters/zab/storage/server-storage.ts');
const patchWriteAheadLog = createPatcher('adapters/zab/storage/write-ahead-log.ts');
const patchLeaderTasks = createPatcher('src/replica/leader-tasks.ts');
const patchLocalConnection = createPatcher('src/replica/local-connection.ts');
const patchSnapshot = createPatcher('src/replica/snapshot.ts');
const patchWatchTable = createPatcher('src/replica/watch-table.ts');
const patchTreeTransaction = createPatcher('src/tree/tree-transaction.ts');
const patchTreeWrites = createPatcher('src/tree/writes.ts');
const patchZnodeRecord = createPatcher('src/tree/znode-record.ts');

const COUNT_REPEATED_EPOCH_ACK = patchLeader('(epochAck.isRepeat)', '(false)');
const IGNORE_LATER_ACCEPTED_EPOCH = patchLeader('learner.info.acceptedEpoch > this.#epoch', 'false');

export const MUTATIONS: readonly Mutation[] = [
  // Election
  {
    rule: 'A server waits for its queued writes to be durable before it votes',
    patches: [
      patchElection(
        "this.#context.write({ kind: 'drain' }, () => {",
        "const { state, effects } = this.#context; (state.bootstrapRecord ? effects.defer : (done) => this.#context.write({ kind: 'drain' }, done))(() => {",
      ),
    ],
  },

  // Discovery
  {
    rule: 'A candidate stores its epoch before it sends LEADERINFO',
    patches: [patchLeader("this.#phase = 'savingEpoch';", "this.#phase = 'discovering';")],
  },
  {
    rule: 'A candidate chooses an epoch above any that its followers have accepted',
    coveredBy: 'a repeated ACKEPOCH ends a candidacy',
    patches: [
      patchLeader('acceptedEpoch, origin?.epoch ?? 0, ...learnerEpochs) + 1', 'acceptedEpoch + 1, ...learnerEpochs)'),
      COUNT_REPEATED_EPOCH_ACK,
    ],
  },
  {
    rule: 'A follower stores its accepted epoch before it sends ACKEPOCH',
    patches: [
      patchFollower('() => this.#acknowledgeEpoch(false));', '() => undefined), this.#acknowledgeEpoch(false);'),
    ],
  },
  {
    rule: 'A follower marks a second ACKEPOCH for the same epoch as a repeat',
    patches: [patchFollower('this.#acknowledgeEpoch(true)', 'this.#acknowledgeEpoch(false)')],
  },
  { rule: 'A candidate does not count a repeated ACKEPOCH', patches: [COUNT_REPEATED_EPOCH_ACK] },
  { rule: 'A leader steps down if a server has accepted a later epoch', patches: [IGNORE_LATER_ACCEPTED_EPOCH] },
  {
    rule: 'A follower rejects an epoch below its accepted epoch',
    coveredBy: 'a leader steps down if a server has accepted a later epoch',
    patches: [patchFollower('(epoch < acceptedEpoch)', '(false)'), IGNORE_LATER_ACCEPTED_EPOCH],
  },
  {
    rule: 'A candidate needs ACKEPOCH from a quorum',
    patches: [patchLeader('if (!this.#hasDiscoveryQuorum(({ hasAckedEpoch }) => hasAckedEpoch)) return;', '')],
  },
  {
    rule: 'A candidate steps down if a follower has a more recent history',
    coveredBy: 'a server votes only for a candidate whose history is at least as recent as its own',
    patches: [
      patchLeader('compareHistories(epochAck, context.notification) > 0', 'false'),
      patchElection('(compareHistories(a, b) || a.leader - b.leader) > 0', 'a.leader > b.leader'),
    ],
  },
  {
    rule: 'No history is sent before discovery has ended',
    patches: [patchLeader("this.#phase === 'discovering' || !learner.hasAckedEpoch", '!learner.hasAckedEpoch')],
  },

  // Synchronisation
  {
    rule: 'A follower truncates the records that its leader lacks',
    patches: [patchFollower("this.#context.write({ kind: 'truncate', to: from });", '')],
  },
  {
    rule: 'A leader that has purged the records that a follower needs sends a snapshot',
    patches: [patchLearnerSender(': this.#startSnapshot()', ': this.#sendDiff(this.#context.history.applied)')],
  },
  {
    rule: 'A follower checks that its log contains the position at which a DIFF starts',
    coveredBy: 'a leader starts a DIFF at a position common to both logs',
    patches: [
      patchFollower(
        '!localPosition || !isSamePosition(localPosition, from) || compareZxids(from, history.committed) < 0',
        'false',
      ),
      patchFollower(
        'if (isSamePosition(from, history.last)) return;',
        'return void (history.last = history.durable = from);',
      ),
      patchLearnerSender('history.findFloorPosition(learnerLastZxid)', 'history.last'),
    ],
  },
  {
    rule: 'A follower rejects a snapshot that is older than its log',
    coveredBy: 'a leader sends a snapshot only if it has purged the records that the follower needs',
    patches: [
      patchFollower('compareZxids(header.position, context.history.last) < 0', 'false'),
      patchLearnerSender('if (needsSnapshot) return', 'if (true) return'),
    ],
  },
  {
    rule: 'A leader sends the whole initial history before NEWLEADER',
    patches: [patchLearnerSender('compareZxids(position, this.#newLeaderZxid) >= 0', 'true')],
  },
  {
    rule: 'A follower stores the history before the current epoch',
    patches: [
      patchFollower(
        'const localPosition = history.findFloorPosition(from);',
        'const localPosition = history.findFloorPosition(from); this.#context.saveState({ currentEpoch: this.#epoch }, () => undefined);',
      ),
    ],
  },
  {
    rule: 'A follower stores the current epoch before it acknowledges NEWLEADER',
    patches: [patchFollower('() => this.#acknowledgeNewLeader());', '() => undefined), this.#acknowledgeNewLeader();')],
  },
  {
    rule: 'A follower acknowledges no proposal before NEWLEADER',
    patches: [patchFollower('if (this.#isSynced) this', 'if (true) this')],
  },
  {
    rule: 'A truncation removes the newest segments first',
    patches: [
      patchWriteAheadLog('if (removed.length > 0) await this.#directory.saveState({ lastSegment: kept.number });', ''),
      patchWriteAheadLog(
        'firstRemoved.bytes.byteOffset - bytes.byteOffset);',
        'firstRemoved.bytes.byteOffset - bytes.byteOffset); await this.#directory.saveState({ lastSegment: kept.number });',
      ),
    ],
  },
  {
    rule: 'A truncation first discards the log end that a clean stop recorded',
    patches: [patchWriteAheadLog('if (this.#directory.state.cleanStopZxid)', 'if (false)')],
  },
  {
    rule: 'A received snapshot is durable before the old log becomes obsolete',
    patches: [
      patchServerStorage('await this.#receivedSnapshot.commit(zxid, generation);', ''),
      patchServerStorage(
        'lastSegment: 0 });',
        'lastSegment: 0 }); await this.#receivedSnapshot.commit(zxid, generation);',
      ),
    ],
  },
  {
    rule: 'A rename is durable only once its directory is synced',
    patches: [patchDataDirectory('await this.disk.syncFolder(this.dataPath);', '')],
  },
  {
    rule: 'A leader stores its current epoch before it counts itself in the quorum',
    patches: [patchLeader('if (context.state.currentEpoch !== this.#epoch) return;', '')],
  },
  {
    rule: 'An epoch is established only once a quorum has stored its initial history',
    patches: [patchLeader('if (!this.#hasQuorum(({ ackedZxid }) => ackedZxid !== undefined)) return;', '')],
  },
  {
    rule: 'A follower serves only once its leader is established',
    patches: [
      patchFollower(
        'this.#isSynced = true;',
        'this.#isSynced = true; this.#serveFrom = this.#context.history.applied;',
      ),
    ],
  },
  {
    rule: 'A follower serves only once it has caught up',
    patches: [patchFollower('compareZxids(this.#context.history.applied, this.#serveFrom) >= 0', 'true')],
  },
  {
    rule: 'A server starts an election if its disk or its synchronisation makes no progress',
    patches: [
      patchQuorumPeer("diskStatus === 'stalled'", 'false'),
      patchLeader('(this.#stalledMs += elapsedMs) > syncTimeoutMs', 'false'),
      patchFollower('(this.#stalledMs += elapsedMs) <= syncTimeoutMs', 'true'),
    ],
  },

  // Broadcast
  {
    rule: 'A follower acknowledges only durable records',
    patches: [patchFollower('history.durable, storedBytes', 'history.last, storedBytes')],
  },
  {
    rule: 'A leader counts its own acknowledgement only for durable records',
    patches: [patchLeader('return this.#context.history.durable;', 'return this.#context.history.last;')],
  },
  {
    rule: 'A record commits only once a quorum has acknowledged it',
    patches: [patchMembership('isQuorum(membership, hasAcked)', 'true')],
  },
  {
    rule: 'A follower gets an early COMMIT only if its own write completes the quorum',
    patches: [
      patchLeader(
        'id === learner.id ? last : this.#getAckedZxid(id)',
        'id === this.leaderId ? this.#getAckedZxid(id) : last',
      ),
    ],
  },
  {
    rule: 'A follower gets an early COMMIT only if its acknowledgement would count',
    patches: [
      patchLeader("this.#phase !== 'established' || !this.#getAckedZxid(learner.id)", "this.#phase !== 'established'"),
    ],
  },
  {
    rule: 'A record is applied only once it has committed',
    patches: [patchHistory('compareZxids(record.last, this.committed) > 0', 'false')],
  },

  // Quorums and reconfiguration
  {
    rule: 'Observers count in no quorum',
    patches: [
      patchMembership("if (role === 'voter') margin", "if (role === 'voter' || predicate(id)) margin"),
      patchLeader(' && isVoter(this.#context.history.membership, id);', ';'),
    ],
  },
  {
    rule: 'A server that has lost data counts in no quorum',
    patches: [patchElection(' && !repairing;', ';'), patchLeader('return !isRepairing && ', 'return ')],
  },
  {
    rule: 'A server whose data directory is a copy counts in no quorum',
    patches: [patchDataDirectory('fileIds !== this.state.fileIds', 'false')],
  },
  {
    rule: 'An election that counts a copy needs every voter',
    patches: [
      patchElection('getVoterIds(history.membership).every(', 'isQuorum(history.membership, '),
      patchLeader(
        'getVoterIds(this.#context.history.membership).every(',
        'isQuorum(this.#context.history.membership, ',
      ),
    ],
  },
  {
    rule: 'Voters whose data directories are all copies elect a leader',
    patches: [patchElection('hasWaited && hasUnanimousSupport(context)', 'false')],
  },
  {
    rule: 'During a membership change, a quorum needs a majority of the new voters',
    patches: [patchMembership('(next === undefined || isMajority(next, predicate))', 'true')],
  },
  {
    rule: 'During a membership change, a quorum needs a majority of the old voters',
    patches: [
      patchMembership('return isMajority(members, predicate) &&', 'return isMajority(next ?? members, predicate) &&'),
    ],
  },
  {
    rule: 'Each record of a membership change commits before the next is proposed',
    patches: [patchLeader('if (history.isMembershipCommitted) this', 'this')],
  },

  // Flow control
  {
    rule: 'A leader sends a follower no more than the flow-control window',
    patches: [patchLearnerSender('this.#sentBytes - this.#storedBytes < this.#context.settings.windowBytes', 'true')],
  },

  // Replica and tree
  {
    rule: 'A session expires only after its full timeout',
    patches: [patchLeaderTasks('nowMs >= deadline.deadlineMs', 'nowMs + 100 >= deadline.deadlineMs')],
  },
  {
    rule: "A read waits for its session's earlier writes",
    patches: [
      patchLocalConnection('this.#pendingRequests.length > 0 || isLoggedRequest(request)', 'isLoggedRequest(request)'),
    ],
  },
  {
    rule: 'A one-shot watch fires once',
    patches: [patchWatchTable("if (kind === 'data' || kind === 'children')", "if (kind === 'data')")],
  },
  {
    rule: 'A closed connection leaves no watches',
    patches: [patchLocalConnection('this.#host.watches.removeAll(this);', '')],
  },
  {
    rule: 'A snapshot contains the whole state',
    patches: [patchZnodeRecord('writer.writeInt32(node.aversion);', 'writer.writeInt32(0);')],
  },
  {
    rule: 'A TTL znode that is updated after its deletion was proposed is not deleted',
    patches: [
      patchTreeWrites(
        'isExpired(transaction.nodes.get(path), transaction.stamp.timeMs)',
        'isExpired(transaction.nodes.get(path), Infinity)',
      ),
    ],
  },
  {
    rule: 'A snapshot contains the TTL of each znode',
    patches: [patchZnodeRecord('writer.writeSafeInt64(node.expiryPolicy)', 'writer.writeSafeInt64(1)')],
  },
  {
    rule: "A snapshot contains each session's IP and certificate identities",
    patches: [patchSnapshot('writer.writeList(session.identities,', 'writer.writeList([],')],
  },
  {
    rule: 'A watch event reaches only clients with read permission on its znode',
    patches: [patchWatchTable('!hasPermission(change.acl, watcher.identities, Permission.READ)', 'false')],
  },
  {
    rule: 'Replies and events wait for an earlier count of descendants',
    patches: [patchLocalConnection('this.#listener = this.#deferredResponses ??=', 'this.#deferredResponses ??=')],
  },
  { rule: 'A multi that fails changes nothing', patches: [patchTreeTransaction('undoLog.reverse()', '[]')] },
];

/** Returns `source` with the mutation's patches for `file` applied. Throws unless each patch matches exactly once. */
export function applyPatches({ rule, patches }: Mutation, file: string, source: string): string {
  let patchedSource = source;
  for (const [patchFile, text, replacement] of patches) {
    if (patchFile !== file) continue;
    const fragments = patchedSource.split(text);
    if (fragments.length !== 2) {
      throw new Error(`${file} has ${fragments.length - 1} matches for "${text}", expected 1 (mutation: ${rule})`);
    }
    patchedSource = fragments.join(replacement);
  }
  return patchedSource;
}
