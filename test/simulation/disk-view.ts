import { decodeEnvelope } from '../../adapters/zab/format/envelope.ts';
import { isSamePosition, LOG_START, positionCodec } from '../../adapters/zab/format/log-record.ts';
import { PART_PREFIX_BYTES } from '../../adapters/zab/format/snapshot-parts.ts';
import { DataDirectory } from '../../adapters/zab/storage/data-directory.ts';
import { parseSegment } from '../../adapters/zab/storage/segment.ts';
import { storedStateCodec } from '../../adapters/zab/storage/stored-state.ts';
import { ByteReader } from '../../src/codec/byte-reader.ts';
import { MalformedDataError } from '../../src/model/error-base.ts';
import { compareZxids } from '../../src/model/zxid.ts';

export const DIRECTORIES = { dataDir: '/data', logDir: '/log' };
/** The view of a disk without a state file. */
export const EMPTY_DISK_VIEW = { state: undefined, corruption: 'no state file' };
/** Used only to compute file paths. */
const dataDirectory = new DataDirectory(DIRECTORIES, undefined);

/** Parses a file's durable bytes, and caches the result on the file until they change. */
function parseDurableFile(disk, path, parse) {
  const file = disk.durableFiles.get(path);
  if (!file) return undefined;
  if (file.parsedFrom !== file.durable) [file.parsed, file.parsedFrom] = [parse(file.durable, path), file.durable];
  return file.parsed;
}

const parseState = (bytes, path) => decodeEnvelope(storedStateCodec, bytes, path).value;
const parseSnapshotPosition = (bytes) => positionCodec.read(new ByteReader(bytes, PART_PREFIX_BYTES));

const pathsByGeneration = [];

/** Paths are cached, because formatting them on every disk change would take a large share of the simulator's time. */
function getGenerationPaths(state) {
  dataDirectory.state = state;
  return (pathsByGeneration[state.generation] ??= {
    snapshotPrefix: dataDirectory.getSnapshotPath(LOG_START).slice(0, -17),
    segmentPaths: [],
  });
}

function readLog(disk, state) {
  const { snapshotPrefix, segmentPaths } = getGenerationPaths(state);
  let snapshotPath = '';
  // Like recovery, this uses the newest snapshot that is not corrupt.
  for (const [path, file] of disk.durableFiles) {
    if (path > snapshotPath && path.startsWith(snapshotPrefix) && !file.isCorrupt) snapshotPath = path;
  }
  const snapshot = parseDurableFile(disk, snapshotPath, parseSnapshotPosition) ?? LOG_START;
  let records = [];
  for (let number = state.lastSegment; number > 0; number--) {
    const segment = parseDurableFile(
      disk,
      (segmentPaths[number] ??= dataDirectory.getSegmentPath(number)),
      parseSegment,
    );
    if (!segment) throw new MalformedDataError(`segment ${number} is missing`);
    records = segment.records.concat(records);
    if (compareZxids(segment.header.base, snapshot) <= 0) break;
  }
  records = records.filter(({ last }) => compareZxids(last, snapshot) > 0);
  let last = snapshot;
  for (const record of records) {
    if (!isSamePosition(record.previous, last)) throw new MalformedDataError('the log has a gap');
    last = record.last;
  }
  if (compareZxids(last, state.cleanStopZxid ?? LOG_START) < 0) {
    throw new MalformedDataError('the log is shorter than at the last clean stop');
  }
  return { snapshot, records, last };
}

/**
 * Returns `{ state, snapshot, records, last }`: what a server would recover after a power loss that discards all
 * unsynced data. If the files cannot be parsed, `corruption` has the reason. It never reads the server's memory.
 */
export function readDiskView(disk) {
  let state;
  try {
    state = parseDurableFile(disk, dataDirectory.statePath, parseState);
    return state ? { state, ...readLog(disk, state) } : EMPTY_DISK_VIEW;
  } catch (error) {
    if (error instanceof MalformedDataError) return { state, corruption: error.message };
    throw error;
  }
}

/** Whether `diskView` has the record that ends at `zxid`. Another check ensures that snapshots have only committed records. */
export function hasRecord({ corruption, snapshot, records }, zxid) {
  if (corruption) return false;
  return compareZxids(zxid, snapshot) <= 0 || records.some(({ last }) => compareZxids(last, zxid) === 0);
}
