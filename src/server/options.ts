import type { Address } from '../model/address.ts';
import { BadArgumentsError } from '../model/error-base.ts';
import { MAX_REQUEST_BYTES } from '../model/limits.ts';
import { getHeapShareBytes } from '../runtime/node/heap.ts';
import type { ServerTlsOptions } from '../runtime/tls-options.ts';
import {
  BOOLEAN_RULE,
  createIntegerRule,
  OBJECT_RULE,
  createPredicateRule,
  createStringRule,
} from '../util/option-rules.ts';
import {
  createOptionsParser,
  makeNullable,
  makeRequired,
  withComputedDefault,
  withDefault,
  type OptionRules,
} from '../util/validate-options.ts';

/** Options of {@link serve}. */
export interface ServeOptions {
  /** The client port. The default is 2181, and 0 picks a free port. */
  readonly port?: number | undefined;
  /** The address to listen on. The default, 127.0.0.1, accepts only local clients; `0.0.0.0` or `::` accepts any. */
  readonly host?: string | undefined;
  /** Makes the port accept only TLS connections. */
  readonly tls?: ServerTlsOptions | undefined;
  /** With `tls`, opens a second port for plaintext clients. */
  readonly plaintext?: PlaintextOptions | undefined;
  /** A larger request closes its connection, as with `jute.maxbuffer`. The default and maximum is 1,048,575. */
  readonly maxRequestBytes?: number | undefined;
  /** Connections over this limit are closed on accept. The default is one per 64 KiB of heap, up to 50,000. */
  readonly maxConnections?: number | undefined;
  /** The connection limit per client address. By default only `maxConnections` applies. */
  readonly maxConnectionsPerAddress?: number | undefined;
  /** The four-letter commands to enable besides `srvr`, or `['*']` for all. The default is `ruok` and `envi`. */
  readonly fourLetterWords?: readonly string[] | undefined;
  /** Enables `reconfig` for clients with write permission on `/zookeeper/config`: by default, only the super user. */
  readonly reconfig?: boolean | undefined;
}

/** The address of the plaintext port of a server that has `tls`. */
export interface PlaintextOptions {
  /** 0 picks a free port. */
  readonly port: number;
  /** The default is 127.0.0.1, regardless of the TLS port's host. */
  readonly host?: string | undefined;
}

/** Validated {@link ServeOptions}, with defaults applied. */
export interface ServerSettings {
  readonly address: Address;
  readonly plaintextAddress: Address | undefined;
  readonly maxRequestBytes: number;
  readonly maxConnections: number;
  readonly maxConnectionsPerAddress: number;
  readonly fourLetterWords: readonly string[];
  readonly reconfig: boolean;
}

function getDefaultMaxConnections(): number {
  return Math.min(50_000, getHeapShareBytes(64 * 1024));
}

const PORT_RULE = createIntegerRule(0, 65_535);
const HOST_RULE = makeNullable(createStringRule());
const COMMAND_LIST_RULE = createPredicateRule<readonly string[]>(Array.isArray, "an array, such as ['ruok'] or ['*']");

const parsePlaintextOptions = createOptionsParser('serve: plaintext', {
  port: makeRequired(PORT_RULE),
  host: HOST_RULE,
} satisfies OptionRules<PlaintextOptions>);

const parseServeOptions = createOptionsParser('serve', {
  port: withDefault(makeNullable(PORT_RULE), 2181),
  host: HOST_RULE,
  // Its fields are validated when the TLS listener is created.
  tls: OBJECT_RULE,
  plaintext: (value) => parsePlaintextOptions(value),
  maxRequestBytes: withDefault(makeNullable(createIntegerRule(1024, MAX_REQUEST_BYTES)), MAX_REQUEST_BYTES),
  maxConnections: withComputedDefault(makeNullable(createIntegerRule(1)), getDefaultMaxConnections),
  maxConnectionsPerAddress: makeNullable(createIntegerRule(1)),
  fourLetterWords: withDefault(makeNullable(COMMAND_LIST_RULE), ['ruok', 'envi']),
  reconfig: withDefault(BOOLEAN_RULE, false),
} satisfies OptionRules<ServeOptions>);

function toAddress(host: string | undefined, port: number): Address {
  // Node would bind an empty host, as from an unset variable, to every interface.
  return { host: host || '127.0.0.1', port };
}

/** Validates `options` and applies the defaults. Throws a `BadArgumentsError` for an invalid option. */
export function resolveServerSettings(options: ServeOptions): ServerSettings {
  const { host, port, tls, plaintext, maxConnectionsPerAddress, ...settings } = parseServeOptions(options);
  if (plaintext !== undefined && tls === undefined) {
    throw new BadArgumentsError('serve: plaintext requires tls, because it opens a second port beside the TLS one.');
  }
  return {
    ...settings,
    address: toAddress(host, port),
    plaintextAddress: plaintext && toAddress(plaintext.host, plaintext.port),
    maxConnectionsPerAddress: maxConnectionsPerAddress ?? settings.maxConnections,
  };
}
