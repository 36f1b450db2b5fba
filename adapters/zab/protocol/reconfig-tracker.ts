import { isDeepStrictEqual } from 'node:util';
import { BadArgumentsError } from '../../../src/model/error-base.ts';
import { BadVersionError, OutcomeUnknownError } from '../../../src/model/errors.ts';
import { ChangeInProgressError, NoQuorumError, type Member } from '../../../src/model/membership.ts';
import { formatZxid, compareZxids, type Zxid } from '../../../src/model/zxid.ts';
import type { ReconfigResult } from '../format/messages.ts';
import type { LocalServerView } from './role-context.ts';
import type { Role } from './role.ts';

interface ReconfigTrackerContext extends LocalServerView {
  readonly role: Role;
}

interface PendingReconfig {
  readonly fromVersion: Zxid;
  readonly members: readonly Member[];
  /** The role through which the request was sent. */
  readonly role: Role;
  readonly done: (error?: Error) => void;
  /** The leader's response, once received. */
  result: ReconfigResult | undefined;
  ageMs: number;
}

/** Tracks the reconfigurations requested through this server until each succeeds or fails. */
export class ReconfigTracker {
  readonly #context: ReconfigTrackerContext;
  readonly #pending = new Map<number, PendingReconfig>();
  #lastRequestId = 0;

  constructor(context: ReconfigTrackerContext) {
    this.#context = context;
  }

  submitRequest(fromVersion: Zxid, members: readonly Member[], done: PendingReconfig['done']): void {
    const { id, role } = this.#context;
    if (!role.isServing) return done(new NoQuorumError(`Cannot change the membership: server ${id} has no leader.`));
    const requestId = ++this.#lastRequestId;
    this.#pending.set(requestId, { fromVersion, members, role, done, result: undefined, ageMs: 0 });
    role.requestReconfig?.({ type: 'reconfig', requestId, fromVersion, members });
  }

  onResult(requestId: number, result: ReconfigResult): void {
    const request = this.#pending.get(requestId);
    if (request) request.result = result;
    this.settleRequests(0);
  }

  /** Completes the requests whose outcome is known. Call on each tick, and after a membership is applied. */
  settleRequests(elapsedMs: number): void {
    for (const [requestId, request] of this.#pending) {
      request.ageMs += elapsedMs;
      const outcome = this.#getOutcome(request);
      if (outcome === undefined) continue;
      this.#pending.delete(requestId);
      request.done(outcome === 'applied' ? undefined : outcome);
    }
  }

  close(): void {
    for (const { done } of this.#pending.values()) {
      done(createOutcomeUnknownError(`server ${this.#context.id} stopped`));
    }
    this.#pending.clear();
  }

  /** Returns undefined while the request is still pending. */
  #getOutcome({ fromVersion, members, role, result, ageMs }: PendingReconfig): 'applied' | Error | undefined {
    const { id, history, settings, role: currentRole } = this.#context;
    const applied = history.appliedMembership;
    const hasNewerVersion = compareZxids(applied.version, fromVersion) > 0;
    const isTimedOut = ageMs > settings.syncTimeoutMs;
    switch (result) {
      case 'noQuorum':
        return new NoQuorumError(
          'Cannot change the membership: a majority of the new voters is not connected and up to date. ' +
            'Start them first, and wait until they serve.',
        );
      case 'soleConfiguredVoter':
        return new BadArgumentsError(
          'Cannot add voters: the configuration of the only voter lists no other voter, so after a disk loss it ' +
            'would bootstrap a second, empty ensemble. ' +
            'Restart it with the new voters in its members or zoo.cfg, then retry.',
        );
      case 'inProgress':
        return new ChangeInProgressError('Another membership change or a leadership transfer is in progress. Retry.');
      case 'staleVersion':
        // Fail only after the newer membership is applied locally, so that the caller can read it.
        if (hasNewerVersion) {
          return new BadVersionError(
            `The membership changed from version ${formatZxid(fromVersion)} to ${formatZxid(applied.version)}. ` +
              'Read it again, then retry.',
          );
        }
        if (!isTimedOut) return undefined;
        return new NoQuorumError(
          `Cannot change the membership: server ${id} did not apply the leader's membership within syncTimeoutMs ` +
            `(${settings.syncTimeoutMs} ms).`,
        );
      case 'accepted':
        if (hasNewerVersion) {
          if (isDeepStrictEqual(applied.members, members)) return 'applied';
          return createOutcomeUnknownError(`version ${formatZxid(applied.version)} has different members`);
        }
        if (!isTimedOut) return undefined;
        return createOutcomeUnknownError(`it did not commit within syncTimeoutMs (${settings.syncTimeoutMs} ms)`);
      case undefined:
        return isTimedOut || role !== currentRole ? createOutcomeUnknownError('the leader did not respond') : undefined;
    }
  }
}

function createOutcomeUnknownError(reason: string): Error {
  return new OutcomeUnknownError(`The outcome of the membership change is unknown: ${reason}. Read the membership.`);
}
