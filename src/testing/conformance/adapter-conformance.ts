import { FUNCTION_RULE } from '../../util/option-rules.ts';
import { createOptionsValidator, makeRequired } from '../../util/validate-options.ts';
import { ADAPTER_CHECKS } from './adapter-checks.ts';
import { ADAPTER_FAULT_CHECKS } from './adapter-fault-checks.ts';
import { AdapterHarness, type AdapterCheck } from './adapter-harness.ts';
import type { AdapterConformanceOptions } from './adapter-options.ts';
import { CONFORMANCE_OPTION_RULES, createConformanceChecks, type ConformanceCheck } from './harness.ts';

const validateOptions = createOptionsValidator<AdapterConformanceOptions<unknown>>('adapterConformance', {
  start: makeRequired(FUNCTION_RULE),
  adapter: makeRequired(FUNCTION_RULE),
  stop: FUNCTION_RULE,
  disconnect: FUNCTION_RULE,
  loseReply: FUNCTION_RULE,
  loseNotification: FUNCTION_RULE,
  loseHistory: FUNCTION_RULE,
  breakDown: FUNCTION_RULE,
  unusable: FUNCTION_RULE,
  ...CONFORMANCE_OPTION_RULES,
});

/**
 * Returns the checks that a `ReplicationAdapter` must pass. They work with any test runner, or none.
 *
 * @example
 * for (const { name, run } of adapterConformance({ start: newTable, adapter: (table) => myAdapter(table) })) {
 *   test(name, run);
 * }
 */
export function adapterConformance<Backend>(options: AdapterConformanceOptions<Backend>): ConformanceCheck[] {
  const untypedOptions = options as AdapterConformanceOptions<unknown>;
  validateOptions(untypedOptions);
  const faultCheckGroups = Object.entries(ADAPTER_FAULT_CHECKS)
    .filter(([faultName]) => options[faultName as keyof typeof ADAPTER_FAULT_CHECKS])
    .map(([, group]) => group);
  const checks = [ADAPTER_CHECKS, ...faultCheckGroups].flatMap((group) => Object.entries<AdapterCheck>(group));
  return createConformanceChecks('adapter', options, checks, async (settings) => {
    return new AdapterHarness(untypedOptions, await options.start(), settings);
  });
}
