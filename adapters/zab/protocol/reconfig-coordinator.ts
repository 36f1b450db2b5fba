import type { Member } from '../../../src/model/membership.ts';
import { compareZxids } from '../../../src/model/zxid.ts';
import type { MessageOfType, ReconfigResult } from '../format/messages.ts';
import type { Learner } from './learner.ts';
import { findMember, hasAddresses, isMajority, isSoleVoter } from './membership.ts';
import type { ProposalQueue } from './proposal-queue.ts';
import type { LocalServerView } from './role-context.ts';

/** The leader's side of reconfiguration: validates each request, then proposes its `joint` and `final` records. */
export class ReconfigCoordinator {
  readonly #context: LocalServerView;
  readonly #proposer: ProposalQueue;
  readonly #learners: ReadonlyMap<number, Learner>;
  /** The members of a request that has been accepted but not yet proposed. */
  #acceptedMembers: readonly Member[] | undefined;

  constructor(context: LocalServerView, proposer: ProposalQueue, learners: ReadonlyMap<number, Learner>) {
    this.#context = context;
    this.#proposer = proposer;
    this.#learners = learners;
  }

  /** Validates a request and, if it is valid, queues it for `proposeNextRecord`. */
  handleRequest({ fromVersion, members }: MessageOfType<'reconfig'>): ReconfigResult {
    const { membership, isMembershipCommitted } = this.#context.history;
    if (this.#acceptedMembers || membership.next || !isMembershipCommitted) return 'inProgress';
    if (compareZxids(fromVersion, membership.version) !== 0) return 'staleVersion';
    if (!isMajority(members, (id) => this.#canVote(id))) return 'noQuorum';
    if (this.#couldBootstrapSecondEnsemble(members)) return 'soleConfiguredVoter';
    this.#acceptedMembers = members;
    return 'accepted';
  }

  /**
   * Proposes the next record of a reconfiguration, including one that an earlier leader started. Call only after the
   * previous membership record has committed.
   */
  proposeNextRecord(epoch: number, wallMs: number): void {
    const { next } = this.#context.history.membership;
    const members = next ?? this.#getMembersWithFirstAddress() ?? this.#acceptedMembers;
    if (members) this.#proposer.proposeControlRecord(epoch, wallMs, next ? 'final' : 'joint', members);
    this.#acceptedMembers = undefined;
  }

  /** A standalone server that was bootstrapped without an address adopts the one that is now configured. */
  #getMembersWithFirstAddress(): Member[] | undefined {
    const { id, history, settings } = this.#context;
    if (hasAddresses(history.membership) || !hasAddresses(settings.configuredMembership)) return undefined;
    return [{ ...(findMember(settings.configuredMembership, id) as Member), role: 'voter' }];
  }

  #canVote(id: number): boolean {
    const { id: leaderId, history, notifications } = this.#context;
    // A former member is about to stop with a `RemovedError`.
    const isRemoved = !findMember(history.membership, id) && notifications.get(id)?.hasJoined === true;
    return !isRemoved && (id === leaderId || this.#learners.get(id)?.isUpToDate === true);
  }

  /** After a disk loss, a server configured as the only voter would bootstrap an empty ensemble beside this one. */
  #couldBootstrapSecondEnsemble(members: readonly Member[]): boolean {
    const { id, history, settings } = this.#context;
    const proposed = { ...history.membership, members };
    const addsVoters = isSoleVoter(history.membership, id) && !isSoleVoter(proposed, id);
    return addsVoters && findMember(proposed, id) !== undefined && isSoleVoter(settings.configuredMembership, id);
  }
}
