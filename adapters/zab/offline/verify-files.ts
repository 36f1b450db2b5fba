import { formatZxid } from '../../../src/model/zxid.ts';
import { MalformedDataError } from '../../../src/model/error-base.ts';
import type { LogSink } from '../../../src/replication/adapter.ts';
import { isSamePosition, type LogPosition } from '../format/log-record.ts';
import { SnapshotPartReader } from '../format/snapshot-parts.ts';
import type { DirectorySnapshot } from './directory-snapshot.ts';
import { parseSegment } from '../storage/segment.ts';
import { readSnapshotFile } from '../storage/snapshot-files.ts';

export interface VerifyResult {
  readonly snapshotCount: number;
  readonly segmentCount: number;
  /** One message for each corrupt file or gap in the log. */
  readonly problems: readonly string[];
}

const noop = (): void => undefined;
const NULL_SINK: LogSink = {
  onBatch: noop,
  onSnapshot: () => ({ write: noop, finish: noop }),
  onMembership: noop,
  onStatus: noop,
  onFailure: noop,
  takeSnapshot: () => ({ zxid: 0n, chunks: [] }),
};

/**
 * Verifies every snapshot and segment of the current generation. That includes the older files, which a server reads
 * only if a newer one is corrupt or a follower is far behind.
 */
export async function verifyFiles({ directory, disk }: DirectorySnapshot): Promise<VerifyResult> {
  const { generation, lastSegment } = directory.state;
  const snapshots = (await directory.listFiles('snapshot')).filter((file) => file.generation === generation);
  const segments = (await directory.listFiles('log')).filter(
    (file) => file.generation === generation && (file.numbers[0] ?? 0) <= lastSegment,
  );
  disk.beginReadStage('Verifying files', [...snapshots, ...segments]);
  const problems: string[] = [];
  const recordCorruption = <T>(path: string, result: Promise<T>): Promise<T | undefined> =>
    result.catch((error: unknown) => {
      if (!(error instanceof MalformedDataError)) throw error;
      problems.push(error.message.startsWith(path) ? error.message : `${path}: ${error.message}`);
      return undefined;
    });
  for (const { path } of snapshots) {
    await recordCorruption(path, readSnapshotFile(directory, path, new SnapshotPartReader(NULL_SINK)));
  }
  let previousEnd: LogPosition | undefined;
  for (const { path } of segments) {
    const parsing = directory.readFile(path).then((bytes) => parseSegment(bytes, path));
    const content = await recordCorruption(path, parsing);
    if (content && previousEnd && !isSamePosition(previousEnd, content.header.base)) {
      problems.push(`${path} does not continue from zxid ${formatZxid(previousEnd)}`);
    }
    previousEnd = content?.last;
  }
  return { snapshotCount: snapshots.length, segmentCount: segments.length, problems };
}
