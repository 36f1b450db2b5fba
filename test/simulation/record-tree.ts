import { LOG_START } from '../../adapters/zab/format/log-record.ts';
import { formatZxid, compareZxids } from '../../src/model/zxid.ts';
import { Check } from './check-names.ts';

export const getVoterIds = (members) => members.filter(({ role }) => role === 'voter').map(({ id }) => id);

/**
 * Every log record seen on a link or a disk, as a tree of `{ last, previous, members, next, lastChange }`. `members`
 * and `next` are the active memberships at that record, and `lastChange` is the latest record that changed them.
 */
export class RecordTree {
  simulation;
  /** The latest record that is known to have committed. */
  lastCommitted;
  membershipChanges = [];
  /** By epoch, then by counter. */
  #records = new Map();

  constructor(simulation, initialMembers) {
    this.simulation = simulation;
    this.lastCommitted = { last: LOG_START, members: initialMembers, lastChange: undefined, isCommitted: true };
    this.lastCommitted.lastChange = this.lastCommitted;
    this.#records.set(0, new Map([[0, this.lastCommitted]]));
  }

  find({ epoch, counter }) {
    return this.#records.get(epoch)?.get(counter);
  }

  /** Inserts a log record. Returns its tree node, or undefined if it was already present. */
  add({ kind, members, last, previous: previousPosition }) {
    const { simulation } = this;
    const [existing, previous] = [this.find(last), this.find(previousPosition)];
    if (existing && existing.last.hash === last.hash) return undefined;
    if (existing) return simulation.fail(Check.logMatching, `two logs have different hashes at ${formatZxid(last)}`);
    if (!previous) return simulation.fail(Check.logMatching, `a log has a gap before ${formatZxid(last)}`);
    const { lastChange, next } = previous;
    const record = { last, previous, members: previous.members, next, lastChange, isCommitted: false };
    if (members) {
      const isValidStep = kind === 'joint' ? !next : next && String(getVoterIds(next)) === String(getVoterIds(members));
      if (!isValidStep) simulation.fail(Check.quorums, `the membership change at ${formatZxid(last)} skips a step`);
      Object.assign(record, kind === 'joint' ? { next: members } : { members, next: undefined }, {
        lastChange: record,
      });
      this.membershipChanges.push(record);
    }
    this.#records.getOrInsertComputed(last.epoch, () => new Map()).set(last.counter, record);
    return record;
  }

  /** Commits `record` and its ancestors, which must include every record committed so far. */
  commit(record) {
    let ancestor = record;
    for (; !ancestor.isCommitted; ancestor = ancestor.previous) ancestor.isCommitted = true;
    if (ancestor === this.lastCommitted) this.lastCommitted = record;
    else
      this.simulation.fail(Check.totalOrder, `${formatZxid(record.last)} commits on a branch without the last commit`);
  }

  /** The member lists that are active or could still become active. */
  get possibleMemberships() {
    const { lastCommitted } = this;
    const uncommitted = this.membershipChanges.filter(({ last }) => compareZxids(last, lastCommitted.last) > 0);
    return [lastCommitted, ...uncommitted].flatMap(({ members, next }) => (next ? [members, next] : [members]));
  }
}
