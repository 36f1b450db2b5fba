import { expect, test } from 'vitest';
import { parseConnectionString } from '../../../src/client/connection/connection-string.ts';

test('a connection string keeps its host order, with port 2181 as the default', () => {
  expect(parseConnectionString('b, [::1]:2,a:1/app/one ')).toEqual({
    addresses: [
      { host: 'b', port: 2181 },
      { host: '::1', port: 2 },
      { host: 'a', port: 1 },
    ],
    chroot: '/app/one',
  });
});

test.each(['a', 'a/'])('the chroot of %s is the root', (text) => {
  expect(parseConnectionString(text).chroot).toBe('/');
});

test.each([
  'a:1/app,b:2/app',
  'a:1/app/, b:2/app',
  ' a:1 , b:2 /app\n',
  'a:1,b:2/app/',
  'a:1,b:2/app,',
  'a:1,b:2,/app',
  ',a:1,,b:2/app',
])('%j means a:1,b:2/app', (text) => {
  expect(parseConnectionString(text)).toEqual({
    addresses: [
      { host: 'a', port: 1 },
      { host: 'b', port: 2 },
    ],
    chroot: '/app',
  });
});

test.each(['/app@v2', '/app:2', '/a/b=c'])('the chroot %s is unambiguous after a port', (chroot) => {
  expect(parseConnectionString(`a:1,[::1]:2${chroot}`).chroot).toBe(chroot);
});

test.each([
  ['a/one,b/two', 'two different chroots, "/one" and "/two"'],
  ['a/,b/app', 'two different chroots, "/" and "/app"'],
  ['a/app,b', 'the chroot "/app" must follow the last host, "b"'],
  ['a:1 b:2/app', 'the hosts in "a:1 b:2" must be separated by commas'],
  ['a:1;b:2', 'must be separated by commas'],
  ['a/app b/app', 'the chroot "/app" is followed by " "'],
  ['a/app;b/app', 'the chroot "/app" is followed by ";"'],
  ['a/app?password=secret', 'the chroot "/app" is followed by "?"'],
  ['a/app:2181', 'the port in "a/app:2181" must precede the chroot'],
  ['zk://user:secret@a,b/app', 'must not have a scheme, got "zk://"'],
  ['a,tcp://b', 'must not have a scheme, got "tcp://"'],
  ['user:secret@a', 'credentials belong in the auth option'],
  ['user:secret/1@a', 'credentials belong in the auth option'],
  [' , ', 'it has no host'],
  ['/app', 'it has no host'],
])('%j is rejected with its cause, and without its password', (text, cause) => {
  expect(() => parseConnectionString(text)).toThrow(cause);
  expect(() => parseConnectionString(text)).toThrow(
    expect.objectContaining({ code: 'BAD_ARGUMENTS', message: expect.not.stringContaining('secret') }),
  );
});
