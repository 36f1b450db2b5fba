import type { Client } from 'quorate';
import { applySchema } from './apply-schema.ts';
import { cloneFreezable, deepFreeze } from './deep-freeze.ts';
import { LiveConfig } from './live-config.ts';
import { resolveSettings } from './settings.ts';
import type { ConfigCentre, ConfigCentreOptions, Overrides } from './types.ts';

/**
 * Watches the configuration at `path`, and resolves after the first read. `value` always matches the schema, and each
 * release is numbered, atomic and committed at most once.
 *
 * @remarks During a disconnection or a session expiry, `value` is unchanged and `stale$` is true; the handle then
 * catches up automatically. A release that doesn't match the schema, such as one from a newer version of the service,
 * is reported on `rejected$` and ignored, and so is the loss of the published data.
 * @example
 * const flags = await configCentre(client, '/config/flags', { schema: z.object({ beta: z.boolean() }), defaults: { beta: false } });
 * await flags.publish({ beta: true }, { note: 'Open the beta' });
 */
export function configCentre<Input, Output>(
  client: Client,
  path: string,
  options: ConfigCentreOptions<Input, Output> & { readonly layers?: undefined },
): Promise<ConfigCentre<Input, Output>>;
/** With `layers`, `value` is the release at `path` merged over those layers, so `publish` takes only the overrides. */
export function configCentre<Input, Output>(
  client: Client,
  path: string,
  options: ConfigCentreOptions<Input, Output>,
): Promise<ConfigCentre<Overrides<Input>, Output>>;
export async function configCentre<Output>(
  client: Client,
  path: string,
  options: ConfigCentreOptions<unknown, Output>,
): Promise<ConfigCentre<unknown, Output>> {
  const settings = resolveSettings(client, path, options);
  // A schema may return its input, and the caller's object must not be frozen.
  const defaults = deepFreeze(await applySchema(settings, cloneFreezable(options.defaults)));
  const config = new LiveConfig(settings, defaults);
  try {
    await config.open({ signal: options.signal, timeoutMs: options.timeoutMs });
    return config;
  } catch (error) {
    void config.close();
    throw error;
  }
}
