import { formatHex } from '../../model/zxid.ts';
import type { Snapshot, SnapshotLoader } from '../../replication/adapter.ts';
import { createTestBytes } from './harness.ts';

/** The state that a mock replica's snapshot represents. */
export interface SnapshotState {
  readonly zxid: bigint;
  /** How many records of the reference log it includes. */
  readonly logIndex: number;
}

interface RegisteredSnapshot extends SnapshotState {
  readonly chunks: readonly Uint8Array[];
}

/** Creates the snapshots of one check, and verifies them when the adapter delivers them. */
export class SnapshotRegistry {
  /** The lengths of the chunks after the first, which contains the snapshot's label. */
  chunkLengths: readonly number[] = [1, 300, 70_000, 2];
  readonly #snapshotsByLabel = new Map<string, RegisteredSnapshot>();
  readonly #reportViolation: (message: string) => void;

  constructor(reportViolation: (message: string) => void) {
    this.#reportViolation = reportViolation;
  }

  /** Equal states produce equal chunks, as they may on real replicas. */
  createSnapshot(state: SnapshotState): Snapshot {
    const label = `snapshot ${formatHex(state.zxid)} ${state.logIndex} ${this.chunkLengths.join()}`;
    const { chunks } = this.#snapshotsByLabel.getOrInsertComputed(label, () => ({
      ...state,
      chunks: [
        Buffer.from(label),
        ...this.chunkLengths.map((length, index) => createTestBytes(`${label} ${index}`, length)),
      ],
    }));
    let isConsumed = false;
    const reportViolation = this.#reportViolation;
    return {
      zxid: state.zxid,
      chunks: {
        *[Symbol.iterator]() {
          if (isConsumed) reportViolation('the chunks of a snapshot were iterated twice');
          isConsumed = true;
          for (const chunk of chunks) yield Uint8Array.from(chunk);
        },
      },
    };
  }

  /**
   * Returns a loader that throws unless it receives exactly the chunks of a snapshot at `zxid`. Its error messages
   * continue the phrase "replica N received".
   */
  createLoader(zxid: bigint, onFinish: (state: SnapshotState) => void): SnapshotLoader {
    let snapshot: RegisteredSnapshot | undefined;
    let chunkCount = 0;
    return {
      write: (chunk) => {
        snapshot ??= this.#snapshotsByLabel.get(Buffer.from(chunk).toString());
        const expected = snapshot?.chunks[chunkCount++];
        if (expected && Buffer.compare(expected, chunk) === 0) return;
        throw new Error(`a snapshot whose chunk ${Math.max(chunkCount, 1)} was modified, reordered, split or merged`);
      },
      finish: () => {
        if (!snapshot || chunkCount < snapshot.chunks.length)
          throw new Error(`a snapshot truncated after ${chunkCount} chunks`);
        if (snapshot.zxid !== zxid) {
          throw new Error(`the snapshot of zxid ${formatHex(snapshot.zxid)} in a loader for zxid ${formatHex(zxid)}`);
        }
        onFinish(snapshot);
      },
    };
  }
}
