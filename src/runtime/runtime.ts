import type { Clock } from './clock.ts';
import { silentLogger, type Logger } from './logger.ts';
import type { Network } from './network.ts';
import { nodeClock } from './node/clock.ts';
import { nodeNetwork } from './node/network.ts';
import { nodeRandom } from './node/random.ts';
import type { Random } from './random.ts';

/** The injectable drivers through which quorate uses time, randomness, the network and logging. */
export interface Runtime {
  /** Time and timers. */
  readonly clock: Clock;
  /** Randomness, for jitter and secrets. */
  readonly random: Random;
  /** TCP connections and listeners. */
  readonly network: Network;
  /** Receives log events. */
  readonly logger: Logger;
}

/** Options that `connect` and `startReplica` share. */
export interface RuntimeOptions {
  /** A pino-compatible logger. Without one, quorate prints nothing. */
  readonly logger?: Logger | undefined;
  /** Replaces Node's clock, randomness or sockets, for tests in virtual time. */
  readonly runtime?: Partial<Runtime> | undefined;
}

/** Returns a complete runtime, with Node's drivers for those that the options omit. */
export function resolveRuntime({ logger, runtime }: RuntimeOptions = {}): Runtime {
  return {
    clock: runtime?.clock ?? nodeClock,
    random: runtime?.random ?? nodeRandom,
    network: runtime?.network ?? nodeNetwork,
    logger: logger ?? runtime?.logger ?? silentLogger,
  };
}
