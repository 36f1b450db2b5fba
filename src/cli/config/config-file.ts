import { extname } from 'node:path';
import { isCollection, isScalar, parseAllDocuments, visit, type Document } from 'yaml';
import { BadArgumentsError, toError } from '../../model/error-base.ts';
import { findScalarAmbiguity } from './ambiguous-scalars.ts';
import { describeJsonError, describeYamlError } from './syntax-errors.ts';

/** The file size limit. It exceeds the limit on a release, which excludes comments and whitespace. */
export const MAX_CONFIG_FILE_BYTES = 2 * 1024 * 1024;

/** The file formats that `config publish` accepts. */
export type ConfigFormat = 'json' | 'yaml';

const FORMAT_BY_EXTENSION = new Map<string, ConfigFormat>([
  ['.json', 'json'],
  ['.yaml', 'yaml'],
  ['.yml', 'yaml'],
]);

/** Detects the format from the file extension. */
export function detectConfigFormat(file: string): ConfigFormat {
  const format = FORMAT_BY_EXTENSION.get(extname(file).toLowerCase());
  if (format) return format;
  throw new BadArgumentsError(
    `Cannot detect the format of ${file}: expected the extension .json, .yaml or .yml. Add --format json or --format yaml.`,
  );
}

/** Calls `throwParseError` for the first syntax error, or the first value that parsing would silently change or drop. */
function validateLosslessParse(
  document: Document.Parsed,
  text: string,
  throwParseError: (reason: string, offset?: number) => never,
): void {
  const problem = document.errors[0] ?? document.warnings[0];
  if (problem) throwParseError(describeYamlError(problem, text), problem.pos[0]);
  const anchors = new Set<string | undefined>();
  visit(document, {
    Seq: (_, { anchor }) => void anchors.add(anchor),
    // The parser's `uniqueKeys` check takes quadratic time.
    Map: (_, { items, anchor }) => {
      anchors.add(anchor);
      const seen = new Set<unknown>();
      for (const { key } of items) {
        if (!isScalar(key)) continue;
        if (seen.has(key.source)) {
          // A key with other characters may be a misparsed value, such as a line of a .env file.
          const label = /^[\w.-]{1,64}$/.test(key.source ?? '') ? ` ${JSON.stringify(key.source)}` : '';
          throwParseError(`Duplicate key${label}`, key.range?.[0]);
        }
        seen.add(key.source);
      }
    },
    Alias: (_, { source, range }, parents) => {
      if (!anchors.has(source)) {
        throwParseError('An alias has no anchor before it. Quote a value that starts with "*"', range?.[0]);
      }
      if (parents.some((parent) => isCollection(parent) && parent.anchor === source)) {
        throwParseError('Circular reference to an anchor', range?.[0]);
      }
    },
    Scalar: (role, scalar) => {
      anchors.add(scalar.anchor);
      const ambiguity = role === 'key' ? undefined : findScalarAmbiguity(scalar);
      if (ambiguity) throwParseError(ambiguity, scalar.range?.[0]);
    },
  });
}

function isBlank({ contents }: Document.Parsed): boolean {
  return contents === null || (isScalar(contents) && contents.source === '' && contents.type === 'PLAIN');
}

function formatLocation(text: string, offset: number): string {
  const lines = text.slice(0, offset).split('\n');
  return `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
}

/** Parses a JSON or YAML file. Throws a `BadArgumentsError`, which quotes no value, if it is malformed or ambiguous. */
export function parseConfig(name: string, bytes: Uint8Array, format: ConfigFormat): unknown {
  function throwParseError(reason: string, offset?: number): never {
    const location = offset === undefined ? '' : `, ${formatLocation(text, offset)}`;
    throw new BadArgumentsError(`${name}${location}: ${reason}. Nothing was published.`);
  }
  function runOrThrow<T>(step: () => T, describe: (error: Error) => [reason: string, offset?: number]): T {
    try {
      return step();
    } catch (error) {
      return throwParseError(...describe(toError(error)));
    }
  }
  const text = runOrThrow(
    () => new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n'),
    () => ['The file is not UTF-8. Save it as UTF-8'],
  );
  if (text.includes('\0')) throwParseError('The file contains NUL bytes, so it is not UTF-8 text. Save it as UTF-8');
  if (text.trim() === '') throwParseError('The file is empty');
  const json =
    format === 'json'
      ? runOrThrow(
          (): unknown => JSON.parse(text),
          (error) => describeJsonError(error, text),
        )
      : undefined;
  // JSON is also parsed as YAML, because only that parser exposes duplicate keys and the source text of numbers.
  const options = {
    prettyErrors: false,
    uniqueKeys: false,
    stringKeys: true,
    merge: true,
    resolveKnownTags: false,
  };
  const source = format === 'json' ? text.replaceAll('\t', ' ') : text;
  const documents = runOrThrow(
    () => parseAllDocuments(source, options),
    () => ['The value is nested too deeply'],
  );
  for (const document of documents) validateLosslessParse(document, source, throwParseError);
  if (format === 'json') return json;
  const [document, secondDocument] = documents.filter((candidate) => !isBlank(candidate));
  if (document === undefined) throwParseError('The file is empty');
  if (secondDocument)
    throwParseError('A second document starts here, but only one is allowed', secondDocument.range[0]);
  // Almost any text, including a properties file, parses as a YAML string.
  if (!isCollection(document.contents)) throwParseError('Expected a mapping ("key: value" lines) or a list');
  return runOrThrow(
    (): unknown => document.toJS({ maxAliasCount: 10_000 }),
    () => ['Cannot expand the aliases: there are too many, or the source of a << merge is not a mapping'],
  );
}
