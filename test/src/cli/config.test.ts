import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { configCentre } from 'quorate/recipes';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { parseConfig } from '../../../src/cli/config/config-file.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';
import { parseJsonLines, startServerWithRunner } from './support.ts';

const VALUE = { name: 'café', limits: { rate: 10 }, text: 'a\nb\n' };
const YAML = '# Limits\nname: café\nlimits:\n  rate: 10 # a second\ntext: |\n  a\n  b\n';
const FILES = { yaml: YAML, json: JSON.stringify(VALUE, undefined, '\t') };

test.each(['yaml', 'json'])('%s parses the same with a BOM, CRLF or blank lines', (format) => {
  const text = FILES[format];
  for (const saved of [text, `\ufeff${text}`, text.replaceAll('\n', '\r\n'), `\n${text}\n\n`]) {
    expect(parseConfig('f', Buffer.from(saved), format)).toEqual(VALUE);
  }
});

test('YAML anchors and merges are expanded', () => {
  expect(parseConfig('f', Buffer.from('---\na: &a {x: 1}\nb: {<<: *a, y: 2}\n'), 'yaml').b).toEqual({ x: 1, y: 2 });
});

test.each([
  ['yaml', '# Nothing\n', 'The file is empty'],
  ['yaml', 'a: 1\na: 2', 'line 2, column 1: Duplicate key "a"'],
  ['yaml', 'a: 1\nb: no', 'line 2, column 4: An unquoted yes, no, on or off may be a boolean or a string'],
  ['yaml', 'mode: 0755', 'may be octal'],
  ['yaml', 'a:\n  b:\u00a01', 'line 2, column 3: A no-break space'],
  ['yaml', 'a:\u00a01\nb: 2', 'line 1, column 1: A no-break space'],
  ['yaml', '```yaml\na: 1\n```', 'line 1, column 1: A Markdown code fence'],
  ['yaml', 'a: .inf', 'JSON cannot represent'],
  ['yaml', 'a: 1\n---\na: 2', 'A second document'],
  ['yaml', 'a=1\nb=2', 'Expected a mapping'],
  ['yaml', 'a: !secret x', 'line 1'],
  ['yaml', 'a: &a [*a]', 'Circular reference'],
  ['json', '{"a": 1,\n"a": 2}', 'line 2, column 1: Duplicate key "a"'],
  ['json', '{"id": 12345678901234567890}', 'would be rounded'],
  ['json', '{"a": 1,}', 'Invalid JSON: A trailing comma'],
  ['json', '[1,]', 'a trailing comma'],
  ['json', '{"a": NaN}', 'column 7: Invalid JSON: NaN and Infinity'],
  ['json', '// Flags\n{"a": 1}', 'Comments are not allowed'],
  ['json', "{'a': 1}", 'Strings require double quotes'],
  ['json', '```json\n{}\n```', 'A Markdown code fence'],
  ['json', Buffer.from('{"a": "é"}', 'latin1'), 'not UTF-8'],
  ['json', Buffer.from('{}', 'utf16le'), 'not UTF-8'],
])('malformed or ambiguous %s is rejected: %s', (format, text, message) => {
  expect(() => parseConfig('f', Buffer.from(text), format)).toThrow(message);
});

const IDENTIFIERS = ['6478e18', '123456e2', '1234E5', '0e1234', '1e00012', '7e21', '12e4567', '9007199254740993.0'];
const YAML_IDENTIFIERS = ['+15555550100', '+44', '0x00ab', '0xdeadbeef', '0755', '007.5', '01e5'];

test.each([
  ...IDENTIFIERS.map((source) => ['json', source]),
  ...[...IDENTIFIERS, ...YAML_IDENTIFIERS].map((source) => ['yaml', source]),
])('in %s, the identifier %s is rejected unless it is quoted', (format, source) => {
  const parse = (value) => parseConfig('f', Buffer.from(`{"ids": [${value}]}`), format);
  expect(() => parse(source)).toThrow(/line 1, column 10: .*[qQ]uote it/);
  expect(parse(`"${source}"`)).toEqual({ ids: [source] });
});

test('ordinary numbers are accepted, and keys that resemble numbers keep their spelling', () => {
  const sources = '0 -7 1.10 0.5 5e6 25e+3 1e-7 1e+21 6.02e23 9007199254740991';
  for (const [format, list] of [
    ['json', sources],
    ['yaml', `${sources} +0.5 0o755 0x0a 0xff`],
  ]) {
    const numbers = list.split(' ');
    expect(parseConfig('f', Buffer.from(`[${numbers.join(', ')}]`), format)).toEqual(numbers.map(Number));
  }
  expect(parseConfig('f', Buffer.from('0x00ab: 1\n+44: 2'), 'yaml')).toEqual({ '0x00ab': 1, '+44': 2 });
  expect(() => parseConfig('f', Buffer.from('%YAML 1.1\n---\nports: 22:22'), 'yaml')).toThrow('base 60');
});

test.each([
  ['yaml', '# Database\nUSER=app\n# Rotated monthly\nPASSWORD=7351\nTOKEN=7351\n', 4],
  ['yaml', 'KEY=7351: a\nKEY=7351: a', 2],
  ...['*7351', '!7351', '|7351', '"\\U7351"', '"a" 7351', '07351', '+7351', '7351e99', '7351_000', '&7351 [*7351]'].map(
    (value) => ['yaml', `a: 1\nb: ${value}\n`, 2],
  ),
  ['yaml', '%7351\n---\na: 1', 1],
  ['json', 'PIN=7351', 1],
  ['json', '{"a": 1,\n"b": x7351}', 2],
  ['json', '{"a": 1,\n"b": "7351" "c"}', 2],
  ['json', '{"a": 1,\n"b": 73510000000000000000}', 2],
])('the error for the %s file %j gives the line, and no value', (format, text, line) => {
  const parse = () => parseConfig('f', Buffer.from(text), format);
  expect(parse).toThrow(`f, line ${line}, column`);
  expect(parse).not.toThrow('7351');
});

test('config watch reports a deleted config centre, and continues with its next release', async () => {
  const { runCli, startCli, client } = await startServerWithRunner();
  await runCli('config publish /c - --format json', { input: '[1]' });
  const watch = startCli('config watch /c');
  await watch.waitForOutput('[1]');
  await client.delete('/c', { recursive: true });
  await watch.waitForOutput('The configuration at /c is missing');
  await runCli('config publish /c - --format json', { input: '[2]' });
  await expect.poll(() => parseJsonLines(watch.getStdout())).toEqual([[1], [2]]);
});

test('a published file is delivered to a service and to config watch, and an invalid file to neither', async () => {
  const { runCli, startCli, client } = await startServerWithRunner();
  await using service = await configCentre(client, '/c', {
    schema: z.object({ rate: z.number() }),
    defaults: { rate: 0 },
  });
  const watch = startCli('config watch /c --json');
  const file = join(await createTempDirectory(), 'flags.yml');
  await writeFile(file, 'rate: [');
  expect((await runCli(['config', 'publish', '/c', file])).code).toBe(2);
  for (const rate of [1, 2]) {
    await writeFile(file, `rate: ${rate}`);
    expect((await runCli(['config', 'publish', '/c', file])).stdout).toBe(`Made release ${rate} of /c\n`);
    await expect.poll(() => service.value).toEqual({ rate });
    await expect
      .poll(() => parseJsonLines(watch.getStdout()).at(-1))
      .toEqual({ path: '/c', release: rate, value: { rate } });
  }
  expect((await watch.kill()).code).toBe(130);
});

test('config neither prints nor overwrites a znode that is not a config centre', async () => {
  const { runCli, client } = await startServerWithRunner();
  await client.create('/c', 'unrelated data');
  expect(await runCli('config get /c')).toMatchObject({ code: 1, stdout: '' });
  expect((await runCli('config publish /c - --format json', { input: '{}' })).code).toBe(4);
  expect(String((await client.get('/c')).data)).toBe('unrelated data');
});

test('publishing repairs a config centre whose znode data is corrupt', async () => {
  const { runCli, client } = await startServerWithRunner();
  await runCli('config publish /c - --format json', { input: '[1]' });
  await client.set('/c', 'corrupt');
  expect((await runCli('config publish /c - --format json', { input: '[2]' })).stdout).toBe('Made release 2 of /c\n');
});
