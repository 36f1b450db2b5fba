import type { Credentials } from '../client/auth.ts';
import type { Client } from '../client/client.ts';
import { connect } from '../client/connect.ts';
import { BadArgumentsError } from '../model/error-base.ts';
import { parseAcl } from './acl-text.ts';
import { getConnectionString, type ConnectionFlags } from './connection-flags.ts';
import type { Invocation } from './invocation.ts';
import { readTlsOptions } from './tls-flags.ts';

/** Parses `user:password`. `source` names the variable or command in the error message. */
export function parseCredentials(text: string, source: string): Credentials {
  const colonIndex = text.indexOf(':');
  if (colonIndex < 1) throw new BadArgumentsError(`${source} requires credentials in the form user:password.`);
  return { user: text.slice(0, colonIndex), password: text.slice(colonIndex + 1) };
}

/** Connects a client with the settings in the flags and in `QUORATE_AUTH`. */
export async function openClient(
  invocation: Invocation,
  flags: ConnectionFlags,
  connectionString = getConnectionString(invocation, flags),
  signal = invocation.signal,
): Promise<Client> {
  const authText = invocation.io.env.QUORATE_AUTH;
  return connect(connectionString, {
    signal,
    tls: await readTlsOptions(invocation, flags),
    sessionTimeoutMs: flags.sessionTimeout,
    timeoutMs: flags.connectTimeout,
    auth: authText ? parseCredentials(authText, 'QUORATE_AUTH') : undefined,
    acl: flags.acl === undefined ? undefined : parseAcl(flags.acl),
  });
}
