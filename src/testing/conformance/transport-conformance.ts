import type { Transport } from '../../replication/transport.ts';
import { FUNCTION_RULE } from '../../util/option-rules.ts';
import { createOptionsValidator, makeRequired } from '../../util/validate-options.ts';
import {
  CONFORMANCE_OPTION_RULES,
  createConformanceChecks,
  type ConformanceCheck,
  type ConformanceOptions,
} from './harness.ts';
import { AUTHENTICATION_CHECKS, TRANSPORT_CHECKS } from './transport-checks.ts';
import { TransportHarness } from './transport-harness.ts';

/** Options of {@link transportConformance}. */
export interface TransportConformanceOptions extends ConformanceOptions {
  /** Creates the transport, once for each check. The same instance both listens and dials. */
  readonly transport: () => Transport | Promise<Transport>;
  /** Returns an unused address on which the transport can listen. Each call must return a different one. */
  readonly address: () => string | Promise<string>;
  /** Creates the same kind of transport with the wrong credentials. If set, authentication is also checked. */
  readonly stranger?: (() => Transport | Promise<Transport>) | undefined;
}

const validateOptions = createOptionsValidator<TransportConformanceOptions>('transportConformance', {
  transport: makeRequired(FUNCTION_RULE),
  address: makeRequired(FUNCTION_RULE),
  stranger: FUNCTION_RULE,
  ...CONFORMANCE_OPTION_RULES,
});

/**
 * Returns the checks that a `Transport` must pass. They work with any test runner, or none.
 *
 * @example
 * for (const { name, run } of transportConformance({ transport: () => myTransport(), address: nextAddress })) {
 *   test(name, run);
 * }
 */
export function transportConformance(options: TransportConformanceOptions): ConformanceCheck[] {
  validateOptions(options);
  const { transport: createTransport, address: createAddress, stranger: createUntrustedTransport } = options;
  const checks = Object.entries(TRANSPORT_CHECKS);
  if (createUntrustedTransport) {
    for (const [name, check] of Object.entries(AUTHENTICATION_CHECKS)) {
      checks.push([name, async (harness) => check(harness, await createUntrustedTransport())]);
    }
  }
  return createConformanceChecks('transport', options, checks, async (settings) => {
    return new TransportHarness(await createTransport(), createAddress, settings);
  });
}
