import { describe, expect, test } from 'vitest';
import {
  createArrayRule,
  BOOLEAN_RULE,
  DATA_RULE,
  createIntegerRule,
  createInterfaceRule,
  createEnumRule,
  createStringRule,
} from '../../../src/util/option-rules.ts';
import {
  createOptionsParser,
  createOptionsValidator,
  makeNullable,
  makeRequired,
  withComputedDefault,
  withDefault,
} from '../../../src/util/validate-options.ts';

describe.each([
  ['parser', createOptionsParser],
  ['validator', createOptionsValidator],
])('an options %s', (_, createFunction) => {
  const validate: (options: unknown, path?: string) => unknown = createFunction('open', {
    size: createIntegerRule(1, 5),
    isFast: BOOLEAN_RULE,
  });

  test.each([undefined, null, 3, 'size'])('rejects %s in place of an object', (options) => {
    expect(() => validate(options)).toThrow('open: options must be an object. Valid options: size, isFast.');
  });

  test('names an unknown option but not its value', () => {
    expect(() => validate({ password: 'hunter2' })).toThrow(
      /^open has no option "password"\. Valid options: size, isFast\.$/,
    );
    expect(() => validate({ toString: 1 })).toThrow('has no option "toString"');
  });

  test('ignores undefined values', () => {
    expect(() => validate({ size: undefined, unknown: undefined })).not.toThrow();
  });

  test('reports the operation, the option, the value and the path', () => {
    expect(() => validate({ size: 0 }, '/a')).toThrow(
      expect.objectContaining({
        code: 'BAD_ARGUMENTS',
        path: '/a',
        message: 'open: size must be an integer from 1 to 5, got 0',
      }),
    );
  });

  test('validates the getters of a class instance', () => {
    class Options {
      get size() {
        return 6;
      }
    }
    expect(() => validate(new Options())).toThrow('size must be');
  });

  test('rejects a missing required option', () => {
    expect(() => createFunction('open', { size: makeRequired(createIntegerRule(1)) })({})).toThrow(
      'open: size must be an integer of at least 1, got undefined',
    );
  });
});

test('a parser applies defaults only to absent options', () => {
  let defaultCount = 0;
  const parse = createOptionsParser('open', {
    size: withDefault(createIntegerRule(0), 7),
    limit: withComputedDefault(makeNullable(createIntegerRule(0)), () => ++defaultCount),
    name: createStringRule(),
  });
  expect(parse({})).toStrictEqual({ size: 7, limit: 1, name: undefined });
  expect(parse({ size: 0, limit: null, name: '' })).toStrictEqual({ size: 0, limit: 2, name: '' });
  expect(parse({ limit: 0 }).limit).toBe(0);
  expect(() => parse({ size: null })).toThrow('got null');
});

test.each([
  [createIntegerRule(0), 1, '1', 'x must be an integer of at least 0, got "1"'],
  [createStringRule(), '', 1, 'x must be a string.'],
  [createStringRule(1), 'a', '', 'x must be a non-empty string.'],
  [createStringRule(1, 2), 'ab', 'abc', 'x must be a string of 1 to 2 characters.'],
  [createEnumRule('a', true), true, 'b', 'x must be "a" or true.'],
  [createInterfaceRule('at', 'push'), [], null, 'x must have the methods at, push.'],
  [createArrayRule(BOOLEAN_RULE), [true], 'true', 'x must be an array.'],
  [createArrayRule(BOOLEAN_RULE), [], Array(1), 'x[0] must be true or false.'],
  [DATA_RULE, Buffer.of(1), [1], 'x must be a string or bytes'],
])('a rule returns a valid value and rejects an invalid one (%#)', (rule, validValue, invalidValue, message) => {
  expect(rule(validValue, 'x')).toEqual(validValue);
  expect(() => rule(invalidValue, 'x')).toThrow(message);
});
