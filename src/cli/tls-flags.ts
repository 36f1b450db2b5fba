import type { Command } from 'commander';
import type { ClientTlsOptions } from '../runtime/tls-options.ts';
import type { Invocation } from './invocation.ts';
import { readInput } from './read-input.ts';

const MAX_PEM_BYTES = 4 * 1024 * 1024;

/** The TLS flags of every command that connects to a server. */
export interface TlsFlags {
  readonly tls?: boolean;
  readonly tlsCa?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsServername?: string;
}

/** Adds the {@link TlsFlags}. */
export function addTlsOptions(command: Command): Command {
  return command
    .option('--tls', 'use TLS (implied by the other --tls flags)')
    .option('--tls-ca <file>', "CA certificates that verify the servers (default: Node's trust store)")
    .option('--tls-cert <file>', 'client certificate')
    .option('--tls-key <file>', 'client private key (its passphrase goes in QUORATE_TLS_PASSPHRASE)')
    .option('--tls-servername <name>', "name expected in the servers' certificates (default: each host name)");
}

/** Reads the PEM files that the flags name. Returns undefined if no TLS flag is set. */
export async function readTlsOptions(
  { io, signal }: Invocation,
  flags: TlsFlags,
): Promise<ClientTlsOptions | undefined> {
  const { tls, tlsCa, tlsCert, tlsKey, tlsServername: servername } = flags;
  if ((tls ?? tlsCa ?? tlsCert ?? tlsKey ?? servername) === undefined) return undefined;
  const [ca, cert, key] = await Promise.all(
    [tlsCa, tlsCert, tlsKey].map(async (file) =>
      file === undefined ? undefined : readInput(file, () => io.stdin, MAX_PEM_BYTES, signal),
    ),
  );
  return { ca, cert, key, servername, passphrase: io.env.QUORATE_TLS_PASSPHRASE };
}
