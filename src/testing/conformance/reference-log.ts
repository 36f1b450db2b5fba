import { hash } from 'node:crypto';
import { formatHex } from '../../model/zxid.ts';

/** An interval during which one replica was continuously leading or following. */
export interface AvailabilityPeriod {
  readonly submissions: Submission[];
  /** How many of `submissions` have committed. The committed ones must be a prefix. */
  committedCount: number;
  hasEnded: boolean;
}

/** An entry that was passed to `append`. */
export interface Submission {
  /** Such as "entry 3 of replica 1". */
  readonly name: string;
  /** Its position among all of its replica's submissions. */
  readonly sequenceNumber: number;
  /** Shared by all of one replica's submissions. */
  readonly replicaState: { lastCommitted?: Submission };
  /** Undefined if its replica was unavailable or closed. */
  readonly period: AvailabilityPeriod | undefined;
  isCommitted: boolean;
}

/** What committed at one zxid: an entry or a membership change. */
export interface CommittedRecord {
  readonly zxid: bigint;
  readonly timeMs: number;
  /** The digest of the entry or of the members. */
  readonly digest: string;
}

export function computeDigest(content: Uint8Array | string): string {
  return hash('sha256', content, 'base64');
}

/**
 * The single committed sequence of a log. The first replica to reach an index appends its record, and the others must
 * match it. The messages of the errors that it throws continue the phrase "replica N received".
 */
export class ReferenceLog {
  readonly records: CommittedRecord[] = [];
  readonly #submissionsByDigest: Map<string, Submission[]>;
  readonly #membershipDigestsByVersion = new Map<bigint, string>();
  /** The log that was wiped and that this one replaces. */
  readonly #lostLog: ReferenceLog | undefined;

  constructor(lostLog?: ReferenceLog) {
    this.#lostLog = lostLog;
    this.#submissionsByDigest = lostLog ? lostLog.#submissionsByDigest : new Map<string, Submission[]>();
  }

  get replacesLostLog(): boolean {
    return this.#lostLog !== undefined;
  }

  addSubmission(bytes: Uint8Array, submission: Submission): void {
    this.#submissionsByDigest.getOrInsert(computeDigest(bytes), []).push(submission);
  }

  /** Appends `record` if `index` is new, and otherwise compares it. Throws unless it is valid at `index`. */
  acceptRecord(index: number, record: CommittedRecord, isEntry: boolean): void {
    const description = `${isEntry ? this.#getEntryName(record) : 'a membership'} at zxid ${formatHex(record.zxid)}`;
    const expected = this.records[index];
    const previous = this.records[index - 1] ?? this.#lostLog?.records.at(-1);
    if (previous && record.zxid <= previous.zxid) {
      const problem = this.#hasRecord(record)
        ? ' a second time'
        : `, which is not greater than ${formatHex(previous.zxid)}`;
      throw new Error(`${description}${problem}`);
    }
    if (!expected) {
      if (isEntry) this.#commitSubmission(record, description);
      this.records.push(record);
    } else if (expected.zxid !== record.zxid || expected.digest !== record.digest) {
      const problem = this.#hasRecord(record) ? 'but missed' : 'where another replica received';
      throw new Error(`${description}, ${problem} ${this.#getEntryName(expected)} at zxid ${formatHex(expected.zxid)}`);
    } else if (expected.timeMs !== record.timeMs) {
      throw new Error(
        `${description} with timeMs ${record.timeMs}, but another replica with timeMs ${expected.timeMs}`,
      );
    }
  }

  /** Throws unless the membership of `version` is valid for a replica that has applied `index` records. */
  acceptMembership(index: number, version: bigint, digest: string): void {
    const description = `the membership of version ${formatHex(version)}`;
    if (this.#membershipDigestsByVersion.getOrInsert(version, digest) !== digest) {
      throw new Error(`${description} with different members than were reported before`);
    }
    const zxid = this.records[index - 1]?.zxid ?? 0n;
    const laterVersion = this.#membershipDigestsByVersion.keys().find((other) => other > version && other <= zxid);
    if (laterVersion !== undefined) {
      throw new Error(`${description}, although its state includes version ${formatHex(laterVersion)}`);
    }
  }

  #hasRecord(record: CommittedRecord): boolean {
    return this.records.some(({ zxid, digest }) => zxid === record.zxid && digest === record.digest);
  }

  #getEntryName({ digest }: CommittedRecord): string {
    return this.#submissionsByDigest.get(digest)?.[0]?.name ?? 'an unknown record';
  }

  #commitSubmission({ digest, zxid }: CommittedRecord, description: string): void {
    const candidates = this.#submissionsByDigest.get(digest);
    if (!candidates) throw new Error(`bytes at zxid ${formatHex(zxid)} that no replica appended`);
    // Among equal entries, prefer one from a current period: those from an ended period may have been dropped.
    const uncommitted = candidates.filter(({ isCommitted }) => !isCommitted);
    const submission = uncommitted.find(({ period }) => period?.hasEnded === false) ?? uncommitted[0];
    if (!submission) throw new Error(`${description}, which has committed twice`);
    const { period, replicaState } = submission;
    if (!period)
      throw new Error(`${description}, which was appended while unavailable or closed, and had to be dropped`);
    const expected = period.submissions[period.committedCount];
    if (expected !== submission) {
      throw new Error(`${description}, out of order or after a gap: ${expected?.name} has not committed`);
    }
    const { lastCommitted } = replicaState;
    if (lastCommitted && lastCommitted.sequenceNumber > submission.sequenceNumber) {
      throw new Error(`${description}, out of order: ${lastCommitted.name} has already committed`);
    }
    submission.isCommitted = true;
    period.committedCount++;
    replicaState.lastCommitted = submission;
  }
}
