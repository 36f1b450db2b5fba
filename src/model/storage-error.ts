import { QuorateError } from './error-base.ts';

/** A data directory is unusable, or a write to it failed. The server stops, to protect acknowledged writes. */
export class StorageError extends QuorateError {
  readonly code = 'STORAGE';
}
