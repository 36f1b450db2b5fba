import { setTimeout } from 'node:timers/promises';
import { readLockStatus } from '../../../src/runtime/node/directory-lock.ts';
import { createLiveDirectory, type DataPaths } from './directory-snapshot.ts';
import type { ReadProgress } from './snapshot-disk.ts';

/** `unknown` means that the server is stopped, runs on another machine, or cannot report its status. */
export type ServerStatus = 'serving' | 'unavailable' | 'unresponsive' | 'unknown';

const RESPONSE_TIMEOUT_MS = 10_000;
// Outlasts an ordinary leader election.
const ELECTION_TIMEOUT_MS = 1000;
const POLL_INTERVAL_MS = 50;

/** Requests the status of the server that has locked the directories at `paths`. */
export async function readServerStatus(paths: DataPaths, progress: ReadProgress): Promise<ServerStatus> {
  const { dataPath } = createLiveDirectory(paths);
  for (const deadlineMs = performance.now() + ELECTION_TIMEOUT_MS; ;) {
    // Throws if the operation has been aborted.
    progress.advance(0);
    const signal = AbortSignal.timeout(RESPONSE_TIMEOUT_MS);
    const status = await readLockStatus(dataPath, signal);
    if (status === 'serving') return status;
    if (status !== 'unavailable') return signal.aborted ? 'unresponsive' : 'unknown';
    if (performance.now() > deadlineMs) return status;
    await setTimeout(POLL_INTERVAL_MS);
  }
}
