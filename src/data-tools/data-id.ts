import { createHash } from 'node:crypto';

/** Computes the id of a backup or an import from the `fields` that uniquely identify its data. */
export function computeDataId(...fields: readonly (string | number)[]): string {
  return createHash('sha256').update(fields.join(' ')).digest('hex').slice(0, 16);
}
