import { BadArgumentsError, type Client, type Session, type WaitOptions } from 'quorate';
import { filter } from 'rxjs';
import { getNodeName, joinPath } from '../../src/model/path.ts';
import { withCombinedSignal } from '../../src/util/abort.ts';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { createIntegerRule } from '../../src/util/option-rules.ts';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { waitUntilSettled } from '../../src/util/timers.ts';
import { createOptionsParser, makeRequired, type OptionRules } from '../../src/util/validate-options.ts';
import { validateWaitOptions } from '../../src/util/wait-options.ts';
import { validateClientAndPath } from '../internal/arguments.ts';
import { createHandleClosedError } from '../internal/errors.ts';
import { ProtectedEphemeralNode } from '../internal/protected-ephemeral-node.ts';
import { getChildrenOrEmpty } from '../internal/znodes.ts';
import { BarrierEntryProtocol, getPartyMarker } from './barrier-entry-protocol.ts';

const MAX_PARTIES = 1000;

/** Options of {@link doubleBarrier}. */
export interface DoubleBarrierOptions {
  /** The number of parties in a round, at most 1,000. Every party must pass the same value. */
  readonly parties: number;
}

/** One party of a double barrier. It alternates between `enter` and `leave`, any number of times. */
export interface DoubleBarrier extends AsyncDisposable {
  /** Waits until `parties` live parties have entered. If it rejects, this party has withdrawn. */
  enter(options?: WaitOptions): Promise<void>;
  /**
   * Waits until the other parties of the round have left or expired. This party leaves even if the call rejects. It
   * rejects with a `SessionExpiredError` if the session ended after `enter`, because the others did not wait for it.
   */
  leave(options?: WaitOptions): Promise<void>;
  /** Withdraws without waiting for the other parties, and rejects pending calls. Takes at most 3 s. Idempotent. */
  close(): Promise<void>;
}

const parseDoubleBarrierOptions = createOptionsParser('doubleBarrier', {
  parties: makeRequired(createIntegerRule(1, MAX_PARTIES)),
} satisfies OptionRules<DoubleBarrierOptions>);

/** A party's state between `enter` and `leave`. */
interface Participation {
  readonly node: ProtectedEphemeralNode;
  readonly session: Session;
  /** The znode names of all parties in the round. */
  readonly roundNames: readonly string[];
}

/** Znode names are never reused, so a party that has already entered the next round is not waited for. */
async function waitForRoundToLeave(
  client: Client,
  path: string,
  roundNames: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    const childNames = new Set(await getChildrenOrEmpty(client, path, signal));
    const remainingNames = roundNames.filter((name) => childNames.has(name));
    // On average half of the remaining parties leave before a random one does, so the number of listings is logarithmic.
    const nameToWatch = remainingNames[Math.floor(client.runtime.random.fraction() * remainingNames.length)];
    if (nameToWatch === undefined) return;
    const deleted$ = client.watchData(joinPath(path, nameToWatch)).pipe(filter((znode) => znode === undefined));
    await waitForFirstValue(deleted$, signal);
  }
}

/**
 * Creates one party of the double barrier at `path`. No party enters until `parties` are present and have acknowledged
 * the round, and no party leaves while another of its round is inside. Additional parties wait for the next round.
 *
 * @example
 * const step = doubleBarrier(client, '/training/step', { parties: 8 });
 * await step.enter();
 * await compute();
 * await step.leave();
 */
export function doubleBarrier(client: Client, path: string, settings: DoubleBarrierOptions): DoubleBarrier {
  validateClientAndPath('doubleBarrier', client, path);
  const { parties } = parseDoubleBarrierOptions(settings);
  const closeController = new AbortController();
  let participation: Participation | undefined;
  let enterPromise: Promise<void> | undefined;
  let removalPromise: Promise<unknown> | undefined;

  async function enterRound(signal: AbortSignal, session: Session): Promise<void> {
    const node = new ProtectedEphemeralNode(client, session, path, getPartyMarker(parties));
    try {
      const ownName = getNodeName((await node.create('', signal)).path);
      const roundNames = await new BarrierEntryProtocol(client, path, parties, ownName, signal).run();
      closeController.signal.throwIfAborted();
      participation = { node, session, roundNames };
    } catch (error) {
      // Not awaited: the timeout must apply even if the server is unresponsive.
      removalPromise = node.remove();
      throw error;
    }
  }

  /** Starts deleting this party's znode, and returns the participation that has ended, if any. */
  function leaveRound(): Participation | undefined {
    const ended = participation;
    participation = undefined;
    if (ended) removalPromise = ended.node.remove();
    return ended;
  }

  const close = (): Promise<void> => {
    closeController.abort(createHandleClosedError(path));
    leaveRound();
    return waitUntilSettled(
      client.runtime.clock,
      Promise.allSettled([enterPromise]).then(() => removalPromise),
    );
  };
  return {
    async enter(options = {}) {
      validateWaitOptions(options);
      closeController.signal.throwIfAborted();
      if (participation ?? enterPromise) {
        const message = `enter: this party has already entered ${path}. Call leave() first, or create another party.`;
        throw new BadArgumentsError(message, { path });
      }
      enterPromise = client.within(path, options, (waitSignal, session) =>
        withCombinedSignal([waitSignal, closeController.signal], (signal) => enterRound(signal, session)),
      );
      await enterPromise.finally(() => (enterPromise = undefined));
    },
    async leave(options = {}) {
      closeController.signal.throwIfAborted();
      const ended = leaveRound();
      if (ended === undefined) {
        throw new BadArgumentsError(`leave: this party has not entered ${path}. Await enter() first.`, { path });
      }
      validateWaitOptions(options);
      ended.session.signal.throwIfAborted();
      await retryAcrossSessions(client, path, options, (waitSignal) =>
        withCombinedSignal([waitSignal, closeController.signal], (signal) =>
          waitForRoundToLeave(client, path, ended.roundNames, signal),
        ),
      );
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}
