import { join } from 'node:path';

/** Returns the absolute form of `path`, which is relative to the repository root. */
export const resolveRepositoryPath = (path) => join(import.meta.dirname, '../..', path);
