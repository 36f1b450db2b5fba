import { parseAddress, type Address } from '../../../src/model/address.ts';
import { BadArgumentsError, NetworkError, toError } from '../../../src/model/error-base.ts';
import { createPredicateRule } from '../../../src/util/option-rules.ts';
import { createOptionsParser, makeRequired, type OptionRules } from '../../../src/util/validate-options.ts';
import {
  MAX_PEER_FRAME_BYTES,
  type Link,
  type LinkHandler,
  type Transport,
} from '../../../src/replication/transport.ts';
import type { Network, Socket } from '../../../src/runtime/network.ts';
import type { Runtime } from '../../../src/runtime/runtime.ts';
import { nodeClock } from '../../../src/runtime/node/clock.ts';
import { resolveLoopback } from '../../../src/runtime/node/dns.ts';
import {
  createMutualTlsNetwork,
  createSharedSecretNetwork,
  type SecureNetworkFactory,
} from '../../../src/runtime/node/tls/peer-tls.ts';
import { FrameSplitter } from '../../../src/codec/frame-splitter.ts';

const MIN_SECRET_BYTES = 16;
const CHECK_TIMEOUT_MS = 1000;

/** One server's credentials for mutual TLS. Each is the content of a PEM file. */
export interface TcpTlsOptions {
  /** This server's private key, unencrypted. */
  readonly key: string | Uint8Array;
  /** Its certificate, then any intermediates. It must name this server's host, and allow both server and client use. */
  readonly cert: string | Uint8Array;
  /**
   * The only trusted root certificates. Anyone with a certificate issued under one is trusted as a server of the
   * ensemble.
   */
  readonly ca: string | Uint8Array;
}

/** Options of {@link tcp}. Set `secret` or `tls`. With neither, only loopback addresses are allowed. */
export interface TcpOptions {
  /**
   * At least 16 bytes, the same on every server, from which a TLS pre-shared key is derived. It must be random: use
   * `openssl rand -hex 32`.
   */
  readonly secret?: string | Uint8Array | undefined;
  /**
   * Mutual TLS: both servers present a certificate from `ca`, and the listener's must name the host that was dialled.
   */
  readonly tls?: TcpTlsOptions | undefined;
}

/** A link over a byte stream. Each frame has a 32-bit length prefix. */
class SocketLink implements Link {
  readonly #socket: Socket;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  get queuedBytes(): number {
    return this.#socket.queuedBytes;
  }

  attach(handler: LinkHandler): void {
    const splitter = new FrameSplitter(MAX_PEER_FRAME_BYTES);
    let framingError: Error | undefined;
    this.#socket.attach({
      onData: (chunk) => {
        const frames: Buffer[] = [];
        try {
          splitter.push(chunk);
          for (let frame = splitter.readFrame(); frame; frame = splitter.readFrame())
            frames.push(frame.readRaw(frame.remaining));
        } catch (error) {
          framingError = toError(error);
          this.close();
          return;
        }
        if (frames.length > 0) handler.onFrames(frames);
      },
      onDrain: () => undefined,
      onClose: (error) => handler.onClose(framingError ?? error),
    });
  }

  send(frames: readonly Uint8Array[]): void {
    const bytes = Buffer.allocUnsafe(frames.reduce((sum, frame) => sum + 4 + frame.length, 0));
    let offset = 0;
    for (const frame of frames) {
      bytes.set(frame, bytes.writeUInt32BE(frame.length, offset));
      offset += 4 + frame.length;
    }
    this.#socket.write(bytes);
  }

  close(): void {
    this.#socket.destroy();
  }
}

/** Throws unless the host resolves to loopback. Returns the validated IP, because a second lookup could differ. */
async function resolveLoopbackAddress(address: string, signal?: AbortSignal): Promise<Address> {
  const { host, port } = parseAddress(address);
  const ip = await resolveLoopback(host, signal);
  if (ip !== undefined) return { host: ip, port };
  throw new BadArgumentsError(
    `${address} is not a loopback address, and anyone who can connect to it could overwrite the ensemble's data. ` +
      'Give every server the same secret: tcp({ secret }), or for the quorate command QUORATE_PEER_SECRET. ' +
      'Or use mutual TLS: tcp({ tls }), or quorate.peerTls.keyFile, certFile and caFile.',
  );
}

function isStringOrBytes(value: unknown): value is string | Uint8Array {
  return typeof value === 'string' || value instanceof Uint8Array;
}

const PEM_RULE = makeRequired(
  createPredicateRule<string | Uint8Array>(isStringOrBytes, 'the content of a PEM file, as a string or bytes'),
);

const parseTlsOptions = createOptionsParser('tcp: tls', {
  key: PEM_RULE,
  cert: PEM_RULE,
  ca: PEM_RULE,
} satisfies OptionRules<TcpTlsOptions>);

const parseTcpOptions = createOptionsParser('tcp', {
  secret: parseSecret,
  tls: (value) => parseTlsOptions(value),
} satisfies OptionRules<TcpOptions>);

/** The message does not name the option, because the secret may come from a zoo.cfg or the environment. */
function parseSecret(value: unknown): string | Uint8Array {
  if (isStringOrBytes(value) && Buffer.byteLength(value) >= MIN_SECRET_BYTES) return value;
  throw new BadArgumentsError(
    `The peer secret must be a string or bytes, at least ${MIN_SECRET_BYTES} bytes long. ` +
      'Generate one with: openssl rand -hex 32',
  );
}

/** Returns undefined if `options` has no credentials. */
function createSecureNetwork(options: TcpOptions): SecureNetworkFactory | undefined {
  const { secret, tls } = parseTcpOptions(options);
  if (tls === undefined) return secret === undefined ? undefined : createSharedSecretNetwork(secret);
  if (secret !== undefined) throw new BadArgumentsError('tcp: set secret or tls, but not both.');
  const decodePem = (pem: string | Uint8Array): string => Buffer.from(pem).toString();
  return createMutualTlsNetwork({ key: decodePem(tls.key), cert: decodePem(tls.cert), ca: decodePem(tls.ca) });
}

/**
 * Connects servers at `host:port` addresses: over TLS 1.3 when given a secret or certificates, and otherwise in
 * plaintext and on loopback only. Throws a `BadArgumentsError` for invalid credentials.
 *
 * @example
 * tcp({ secret: process.env.QUORATE_PEER_SECRET })
 * tcp({ tls: { key: readFileSync('zk1.key'), cert: readFileSync('zk1.crt'), ca: readFileSync('ca.crt') } })
 */
export function tcp(options: TcpOptions = {}): Transport {
  const secureNetwork = createSecureNetwork(options);
  const getNetwork = (runtime: Runtime): Network => secureNetwork?.(runtime) ?? runtime.network;
  const resolveAddress = async (address: string, signal?: AbortSignal): Promise<Address> =>
    secureNetwork ? parseAddress(address) : await resolveLoopbackAddress(address, signal);
  return {
    peerCa: options.tls && Buffer.from(options.tls.ca).toString(),
    async check(address) {
      // A name may resolve slowly, or only once its server is running, so a DNS failure passes. Each dial validates
      // again.
      const timeout = new AbortController();
      const cancel = nodeClock.after(CHECK_TIMEOUT_MS, () => timeout.abort());
      try {
        await resolveAddress(address, timeout.signal);
      } catch (error) {
        if (!(error instanceof NetworkError)) throw error;
      } finally {
        cancel();
      }
    },
    async listen(address, accept, runtime) {
      return getNetwork(runtime).listen(await resolveAddress(address), (socket) => accept(new SocketLink(socket)));
    },
    async dial(address, signal, runtime) {
      return new SocketLink(await getNetwork(runtime).dial(await resolveAddress(address, signal), signal));
    },
  };
}
