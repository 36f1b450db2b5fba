import { createRequire } from 'node:module';

/** Returns the version in quorate's package.json. */
export function getPackageVersion(): string {
  return (createRequire(import.meta.url)('quorate/package.json') as { version: string }).version;
}
