import { hostname } from 'node:os';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { BadArgumentsError, type Client, type TextFile } from 'quorate';
import {
  ANY_VALUE_RULE,
  createArrayRule,
  createIntegerRule,
  createPredicateRule,
  createStringRule,
} from '../../src/util/option-rules.ts';
import {
  createOptionsParser,
  createOptionsValidator,
  makeRequired,
  withComputedDefault,
  withDefault,
  type OptionRules,
} from '../../src/util/validate-options.ts';
import { WAIT_OPTION_RULES, WRITE_OPTION_RULES } from '../../src/util/wait-options.ts';
import { validateClientAndPath } from '../internal/arguments.ts';
import { isLabels } from './config-json.ts';
import type { ConfigCentreOptions, Labels, PublishOptions, ReleaseOptions } from './types.ts';

const DEFAULT_HISTORY_LIMIT = 50;
const MAX_HISTORY_LIMIT = 1000;

/** The validated options of one handle, with defaults applied. */
export interface ConfigSettings<Output = unknown> {
  readonly client: Client;
  readonly path: string;
  /** The path of every layer, lowest first, ending with `path`. */
  readonly layerPaths: readonly string[];
  readonly schema: StandardSchemaV1<unknown, Output>;
  readonly labels: Labels;
  readonly instance: string | false;
  /** The `copy` option. */
  readonly cacheFile: TextFile | undefined;
  readonly historyLimit: number;
}

const getProperty = (value: unknown, name: string): unknown => (value as Record<string, unknown> | undefined)?.[name];

const parseOptions = createOptionsParser('configCentre', {
  schema: makeRequired(
    createPredicateRule<StandardSchemaV1>(
      (value) => getProperty(value, '~standard') !== undefined,
      'a Standard Schema, such as a Zod schema',
    ),
  ),
  defaults: ANY_VALUE_RULE,
  layers: withDefault(createArrayRule(createStringRule()), []),
  labels: withDefault(createPredicateRule<Labels>(isLabels, "an object of strings, such as { track: 'canary' }"), {}),
  instance: withComputedDefault(
    createPredicateRule<string | false>((value) => value === false || typeof value === 'string', 'a string or false'),
    () => `${hostname()}:${process.pid}`,
  ),
  copy: createPredicateRule<TextFile>(
    (value) => ['read', 'write'].every((name) => typeof getProperty(value, name) === 'function'),
    "a TextFile, such as localFile('/var/lib/app/config.json')",
  ),
  historyLimit: withDefault(createIntegerRule(1, MAX_HISTORY_LIMIT), DEFAULT_HISTORY_LIMIT),
  ...WAIT_OPTION_RULES,
} satisfies OptionRules<ConfigCentreOptions<unknown, unknown>>);

export function resolveSettings<Output>(
  client: Client,
  path: string,
  options: ConfigCentreOptions<unknown, Output>,
): ConfigSettings<Output> {
  validateClientAndPath('configCentre', client, path);
  const { layers, labels, instance, copy: cacheFile, historyLimit } = parseOptions(options, path);
  const layerPaths = [...layers, path];
  if (new Set(layerPaths).size !== layerPaths.length) {
    throw new BadArgumentsError(`configCentre: layers must not contain duplicates, or ${path} itself.`, { path });
  }
  return { client, path, layerPaths, schema: options.schema, labels: { ...labels }, instance, cacheFile, historyLimit };
}

const RELEASE_OPTION_RULES = {
  author: createStringRule(),
  note: createStringRule(),
  ifLatest: createIntegerRule(0),
  ...WRITE_OPTION_RULES,
};

export const validateReleaseOptions = createOptionsValidator<ReleaseOptions>('ReleaseOptions', RELEASE_OPTION_RULES);

export const validatePublishOptions = createOptionsValidator<PublishOptions>('publish', {
  canary: createPredicateRule(
    (value) => isLabels(value) && Object.keys(value).length > 0,
    "an object of one or more string labels, such as { track: 'canary' }",
  ),
  ...RELEASE_OPTION_RULES,
});
