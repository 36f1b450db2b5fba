import {
  BadVersionError,
  HoldLostError,
  NoNodeError,
  type Client,
  type Operation,
  type Stat,
  type Znode,
} from 'quorate';
import { filter, map, type Observable } from 'rxjs';
import { joinPath } from '../../src/model/path.ts';
import { waitForFirstValue } from '../../src/util/observables.ts';
import { isConnectionError } from '../../src/util/retry.ts';
import { ignoreErrors, SizeMismatchError } from '../internal/errors.ts';
import { encodeVersionedJson, tryDecodeVersionedJson } from '../internal/versioned-json.ts';
import { getChildrenOrEmpty, getZnodeIfExists } from '../internal/znodes.ts';

const FORMAT_VERSION = 1;
const PARTY_NODE_NAME = /-v1-of([1-9]\d*)-party-(-?\d{10})$/;
const MAX_SEQUENCE = 2 ** 31 - 1;

/** The stored values of a party's `state`. A party that is only waiting has empty data. */
const PARTY_STATES = {
  coordinating: 'calling',
  ackRequested: 'called',
  acknowledged: 'ready',
  admitted: 'inside',
} as const;

type PartyState = (typeof PARTY_STATES)[keyof typeof PARTY_STATES];
type ProtocolStep = () => Promise<unknown>;

/** A party's znode. The decoded fields are not validated. */
interface PartyNode {
  readonly name: string;
  readonly stat: Stat;
  readonly state: unknown;
  readonly coordinatorName: unknown;
  /** The znode names of the round. Only the coordinator stores them. */
  readonly roundNames: unknown;
}

/** Returns the part of a party's znode name that precedes the sequence number. */
export function getPartyMarker(partyCount: number): string {
  return `v1-of${partyCount}-party-`;
}

function parsePartyName(name: string): { partyCount: number; sequence: number } | undefined {
  const [, countDigits, sequenceDigits] = PARTY_NODE_NAME.exec(name) ?? [];
  if (sequenceDigits === undefined) return undefined;
  // Apache ZooKeeper assigns negative numbers when the counter overflows. They sort last.
  return { partyCount: Number(countDigits), sequence: Math.min(Number(sequenceDigits) >>> 0, MAX_SEQUENCE) };
}

function decodePartyNode(name: string, { data, stat }: Znode): PartyNode {
  const { state, by, round } = tryDecodeVersionedJson(FORMAT_VERSION, data) ?? {};
  return { name, stat, state, coordinatorName: by, roundNames: round };
}

/**
 * One party's entry into a double barrier. An ephemeral znode can outlive its process by a session timeout, so counting
 * znodes would count crashed parties. Entry is therefore a two-phase protocol:
 *
 * 1. The party that completes a round becomes its coordinator, and sets the other parties' state to `ackRequested`.
 * 2. Each of them sets its own state to `acknowledged`, which proves that it is alive.
 * 3. The coordinator sets every state to `admitted` in one multi.
 */
export class BarrierEntryProtocol {
  readonly #client: Client;
  readonly #path: string;
  readonly #partyCount: number;
  readonly #ownName: string;
  readonly #signal: AbortSignal;
  /** The znode names of the round that this party last coordinated or acknowledged. */
  #roundNames: readonly string[] = [];

  constructor(client: Client, path: string, partyCount: number, ownName: string, signal: AbortSignal) {
    this.#client = client;
    this.#path = path;
    this.#partyCount = partyCount;
    this.#ownName = ownName;
    this.#signal = signal;
  }

  /** Waits until this party is admitted, and returns the znode names of its round. */
  async run(): Promise<readonly string[]> {
    const parties$ = this.#watchParties(await this.#canBecomeCoordinator());
    // Keeps the watch registered between steps. Its errors also reach each wait below.
    const subscription = parties$.subscribe({ error: () => undefined });
    const steps$ = parties$.pipe(
      map((parties) => this.#getNextStep(parties)),
      filter((step) => step !== undefined),
    );
    try {
      for (;;) {
        const step = await waitForFirstValue(steps$, this.#signal);
        if (step === 'admitted') return this.#roundNames;
        await step().catch(
          (error: unknown) => isConnectionError(error) || ignoreErrors(NoNodeError, BadVersionError)(error),
        );
      }
    } finally {
      subscription.unsubscribe();
    }
  }

  /**
   * The number of predecessors only decreases, so a party with too few can never complete a round. Throws if the earliest
   * party has a different party count.
   */
  async #canBecomeCoordinator(): Promise<boolean> {
    const path = this.#path;
    const parties = (await getChildrenOrEmpty(this.#client, path, this.#signal))
      .flatMap((name) => parsePartyName(name) ?? [])
      .sort((a, b) => a.sequence - b.sequence);
    const activeCount = parties[0]?.partyCount ?? this.#partyCount;
    if (activeCount !== this.#partyCount) {
      const message = `${path} is in use with ${activeCount} parties, but this double barrier has ${this.#partyCount}. Pass the same value in every party.`;
      throw new SizeMismatchError(message, { path });
    }
    const ownSequence = parsePartyName(this.#ownName)?.sequence ?? 0;
    return parties.filter(({ sequence }) => sequence <= ownSequence).length >= this.#partyCount;
  }

  /** A potential coordinator watches every party. Any other party watches only its own znode. */
  #watchParties(canBecomeCoordinator: boolean): Observable<PartyNode[]> {
    const path = this.#path;
    if (!canBecomeCoordinator) {
      return this.#client
        .watchData(joinPath(path, this.#ownName))
        .pipe(map((znode) => (znode ? [decodePartyNode(this.#ownName, znode)] : [])));
    }
    return this.#client
      .watchTree(path)
      .pipe(
        map((view) =>
          (view.children(path) ?? [])
            .filter((name) => parsePartyName(name)?.partyCount === this.#partyCount)
            .map((name) => decodePartyNode(name, view.get(joinPath(path, name)) as Znode)),
        ),
      );
  }

  /** Returns undefined if this party must wait for the next change. */
  #getNextStep(parties: readonly PartyNode[]): ProtocolStep | 'admitted' | undefined {
    const path = this.#path;
    const ownName = this.#ownName;
    const ownNode = parties.find(({ name }) => name === ownName);
    if (ownNode === undefined) {
      const message = `Party znode ${joinPath(path, ownName)} was deleted before its round started. Call enter() again.`;
      throw new HoldLostError(message, { path });
    }
    if (ownNode.state === PARTY_STATES.admitted) return 'admitted';
    if (ownNode.state === PARTY_STATES.ackRequested) return () => this.#acknowledgeRound(ownNode);
    const predecessors = parties.filter(
      ({ state, stat }) =>
        state !== PARTY_STATES.admitted && stat.ephemeralOwner !== 0n && stat.czxid < ownNode.stat.czxid,
    );
    if (predecessors.length !== this.#partyCount - 1) return undefined;
    // This party completes the round, so it is the coordinator.
    const roundNames = [...predecessors, ownNode].map(({ name }) => name);
    const createTransitionStep = (ownState: PartyState, predecessorState: PartyState): ProtocolStep => {
      const operations = [
        this.#createSetOperation(ownNode, ownState, ownName, roundNames),
        ...predecessors.map((party) => this.#createSetOperation(party, predecessorState, ownName)),
      ];
      this.#roundNames = roundNames;
      return () => this.#client.multi(operations, { signal: this.#signal });
    };
    if (predecessors.some(({ coordinatorName }) => coordinatorName !== ownName)) {
      return createTransitionStep(PARTY_STATES.coordinating, PARTY_STATES.ackRequested);
    }
    return predecessors.every(({ state }) => state === PARTY_STATES.acknowledged)
      ? createTransitionStep(PARTY_STATES.admitted, PARTY_STATES.admitted)
      : undefined;
  }

  async #acknowledgeRound(ownNode: PartyNode): Promise<void> {
    const signal = this.#signal;
    const storedName = ownNode.coordinatorName;
    const coordinatorName =
      typeof storedName === 'string' && PARTY_NODE_NAME.test(storedName) ? storedName : this.#ownName;
    // If the coordinator's znode is gone, `#roundNames` is kept: the coordinator may have admitted this party after an
    // earlier acknowledgement whose reply was lost.
    const znode = await getZnodeIfExists(this.#client, joinPath(this.#path, coordinatorName), signal);
    const roundNames = znode && decodePartyNode(coordinatorName, znode).roundNames;
    if (Array.isArray(roundNames)) this.#roundNames = roundNames.map(String);
    await this.#client.multi([this.#createSetOperation(ownNode, PARTY_STATES.acknowledged, coordinatorName)], {
      signal,
    });
  }

  #createSetOperation(
    { name, stat }: PartyNode,
    state: PartyState,
    coordinatorName: string,
    roundNames?: readonly string[],
  ): Operation {
    const data = encodeVersionedJson(FORMAT_VERSION, { state, by: coordinatorName, round: roundNames });
    return { op: 'set', path: joinPath(this.#path, name), data, version: stat.version };
  }
}
