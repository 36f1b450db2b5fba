import type { StandardSchemaV1 } from '@standard-schema/spec';
import { configCentre } from '../../../recipes/config-centre/config-centre.ts';
import type { ConfigCentre } from '../../../recipes/config-centre/types.ts';
import type { Client } from '../../client/client.ts';
import type { QuorateError } from '../../model/error-base.ts';
import { NoNodeError } from '../../model/errors.ts';

const PASS_THROUGH_SCHEMA: StandardSchemaV1 = {
  '~standard': { version: 1, vendor: 'quorate', validate: (value) => ({ value }) },
};

/** Opens a config centre without a schema or an instance registration. Its value is undefined until the first release. */
export function openConfig(client: Client, path: string, signal: AbortSignal): Promise<ConfigCentre<unknown>> {
  return configCentre(client, path, { schema: PASS_THROUGH_SCHEMA, defaults: undefined, instance: false, signal });
}

/** Throws if the znode's data is not a valid release, in which case `config.value` is stale or undefined. */
export function assertReadable(config: ConfigCentre<unknown>): void {
  let rejection: QuorateError | undefined;
  config.rejected$.subscribe((error) => (rejection = error)).unsubscribe();
  if (rejection) throw rejection;
}

/** Creates the error for a path that has no releases, or whose history lacks `release`. */
export function createNotPublishedError(path: string, release?: number): NoNodeError {
  const problem = release === undefined ? 'No release is published' : `Release ${release} is not in the history`;
  return new NoNodeError(`${problem} at ${path}.`, { path });
}
