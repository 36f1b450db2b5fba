import { startReplica } from 'quorate';
import { onTestFinished } from 'vitest';
import { seededRandom, VirtualClock } from 'quorate/testing';
import { createHandshake } from '../../support/requests.ts';

/** A log that the test controls: which entries commit, and when each replica receives them. */
class ScriptedLog {
  clock;
  members = [];
  batches = [];
  snapshots = [];
  snapshotAfterBytes;

  constructor(clock) {
    this.clock = clock;
  }

  open = async (sink) => {
    const member = { sink, deliveredCount: 0, pendingEntries: [], isCommitPaused: false, isDeliveryPaused: false };
    this.members.push(member);
    sink.onStatus(this.members.length === 1 ? 'leading' : 'following');
    return {
      append: (entries) => {
        member.pendingEntries.push(...entries);
        this.clock.soon(() => this.flush());
      },
      saveSnapshot: (snapshot) => this.snapshots.push(snapshot),
      snapshotAfterBytes: this.snapshotAfterBytes,
      close: async () => void Object.assign(member, { isCommitPaused: true, isDeliveryPaused: true, closed: true }),
    };
  };

  commit(entries) {
    const lastBatch = this.batches.at(-1);
    const firstZxid = lastBatch ? lastBatch.firstZxid + BigInt(lastBatch.entries.length) : (1n << 32n) + 1n;
    this.batches.push({ firstZxid, timeMs: this.clock.wallMs(), entries });
  }

  flush() {
    const entries = this.members.flatMap((member) => (member.isCommitPaused ? [] : member.pendingEntries.splice(0)));
    if (entries.length > 0) this.commit(entries);
    for (const member of this.members) {
      while (!member.isDeliveryPaused && member.deliveredCount < this.batches.length)
        member.sink.onBatch(this.batches[member.deliveredCount++]);
    }
  }
}

function describeResult(result) {
  if (result.kind === 'children') return result.names().join(',');
  return result.code ?? result.data ?? result.path ?? 'ok';
}

/**
 * A connection that records its replies and events in `received`, as lines such as `get /a: x` and `event created /a`.
 */
class TestConnection {
  cluster;
  connection;
  grant;
  zxid;
  closed;
  received = [];
  results = [];

  constructor(cluster, replica, handshakeFields) {
    this.cluster = cluster;
    this.connection = replica.openConnection(createHandshake(handshakeFields), {
      onOpen: (grant) => (this.grant = grant),
      onReply: (request, result, zxid) => {
        this.zxid = zxid;
        this.results.push(result);
        this.received.push(`${[request.op, request.path].filter(Boolean).join(' ')}: ${describeResult(result)}`);
      },
      onEvent: ({ type, path }) => this.received.push(`event ${type} ${path}`),
      onClose: (reason, expired) => (this.closed = { reason, expired }),
    });
  }

  sendWithoutFlush(...requests) {
    for (const request of requests) this.connection.send(request, request);
  }

  /** Sends `requests`, flushes the log, and returns the lines received since the last call. */
  async send(...requests) {
    this.sendWithoutFlush(...requests);
    await this.cluster.flushLog();
    return this.received.splice(0);
  }

  /** Sends `request` every third of the session timeout, as clients do, for `durationMs`. */
  async keepAlive(durationMs, request = { op: 'ping' }) {
    const intervalMs = this.grant.timeoutMs / 3;
    for (let elapsedMs = 0; elapsedMs < durationMs && !this.closed; elapsedMs += intervalMs) {
      await this.send(request);
      await this.cluster.clock.advance(intervalMs);
    }
  }
}

/** Starts a leader and a follower on a scripted log, in virtual time. */
export async function startCluster({ snapshotAfterBytes, ...options } = {}) {
  const clock = new VirtualClock();
  const log = Object.assign(new ScriptedLog(clock), { snapshotAfterBytes });
  const runtime = { clock, random: seededRandom(1) };
  const startOneReplica = () => startReplica(log, { ...options, runtime });
  const [leader, follower] = [await startOneReplica(), await startOneReplica()];
  onTestFinished(() => Promise.all([leader.close(), follower.close()]));
  const cluster = {
    clock,
    log,
    leader,
    follower,
    async flushLog() {
      await clock.advance();
      log.flush();
      await clock.advance();
    },
    async open(replica = leader, handshakeFields = {}) {
      const connection = new TestConnection(cluster, replica, handshakeFields);
      await cluster.flushLog();
      return connection;
    },
  };
  return cluster;
}
