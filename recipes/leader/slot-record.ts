import {
  BadVersionError,
  MalformedDataError,
  NodeExistsError,
  NoNodeError,
  type Client,
  type Hold,
  type Stat,
} from 'quorate';
import { retryAcrossSessions } from '../../src/util/retry-across-sessions.ts';
import { ignoreErrors } from '../internal/errors.ts';
import { decodeVersionedJson, encodeVersionedJson } from '../internal/versioned-json.ts';
import { getZnodeIfExists } from '../internal/znodes.ts';

const FORMAT_VERSION = 1;

interface SlotRecordData {
  /** No slot at or before this time may be claimed. */
  readonly doneMs: number;
  /** The token of the term that claimed the slot at `doneMs`. It identifies that term's write after a lost reply. */
  readonly term?: string | undefined;
}

/** The data of the slot record, and the stat with which it was read. */
export interface ScheduleProgress extends SlotRecordData {
  readonly stat: Stat;
}

function encodeSlotRecord(record: SlotRecordData): string {
  return encodeVersionedJson(FORMAT_VERSION, record);
}

function decodeSlotRecord(data: Buffer, path: string): SlotRecordData {
  const result = decodeVersionedJson(FORMAT_VERSION, data);
  if (result.status === 'ok' && Number.isSafeInteger(result.fields.doneMs)) {
    return { doneMs: result.fields.doneMs as number, term: result.fields.term as string | undefined };
  }
  const message =
    result.status === 'newer-format'
      ? `Slot record ${path} has format ${result.format}, but this version reads format ${FORMAT_VERSION}. Upgrade quorate.`
      : `${path} is not a valid slot record of format ${FORMAT_VERSION}. Delete it to reset the schedule.`;
  throw new MalformedDataError(message, { path, cause: result.status === 'invalid-json' ? result.cause : undefined });
}

/** The znode that stores a singleton's last claimed slot. Every write is guarded by `term`. */
export class SlotRecord {
  readonly #client: Client;
  readonly #path: string;
  readonly #term: Hold;

  constructor(client: Client, path: string, term: Hold) {
    this.#client = client;
    this.#path = path;
    this.#term = term;
  }

  /** Reads the record. If it does not exist, creates it with `initialDoneMs`. */
  async readOrCreate(initialDoneMs: number, signal: AbortSignal): Promise<ScheduleProgress> {
    for (;;) {
      const znode = await getZnodeIfExists(this.#client, this.#path, signal);
      if (znode !== undefined) return { ...decodeSlotRecord(znode.data, this.#path), stat: znode.stat };
      await this.#client
        .create(this.#path, encodeSlotRecord({ doneMs: initialDoneMs }), { guard: this.#term, signal })
        .catch(ignoreErrors(NodeExistsError));
    }
  }

  /** Returns the record's stat after the claim, or undefined if another write has changed it since `expected` was read. */
  claimSlot(slotMs: number, expected: ScheduleProgress): Promise<Stat | undefined> {
    const term = this.#term;
    const claim = { doneMs: slotMs, term: String(term.token) };
    return retryAcrossSessions(this.#client, this.#path, { signal: term.signal }, async (signal) => {
      const stat = await this.#client
        .set(this.#path, encodeSlotRecord(claim), { version: expected.stat.version, guard: term, signal })
        .catch(ignoreErrors(BadVersionError, NoNodeError));
      if (stat !== undefined) return stat;
      // The conflicting write may be an earlier attempt of this claim, whose reply was lost.
      const current = await this.readOrCreate(slotMs, signal);
      return current.doneMs === slotMs && current.term === claim.term ? current.stat : undefined;
    });
  }
}
