import { mkdtempDisposable } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** Creates a directory that is removed when the test ends. */
export async function createTempDirectory(): Promise<string> {
  const directory = await mkdtempDisposable(join(tmpdir(), 'quorate-test-'));
  onTestFinished(directory.remove);
  return directory.path;
}
