import { expect, test } from 'vitest';
import { createIpIdentity, isInIpRange, isIpRange } from '../../../src/model/ip.ts';

test.each([
  ['10.1.2.3', '10.1.2.3/32', true],
  ['10.1.2.3', '10.1.2.128/25', false],
  ['10.1.2.3', '0.0.0.0/0', true],
  ['10.1.2.3', '::/0', false],
  ['::ffff:10.1.2.3', '10.0.0.0/8', true],
  ['::1', '0:0:0:0:0:0:0:1', true],
  ['::1', '0.0.0.0/0', false],
  ['fe80::1%eth0', 'FE80::/10', true],
])('a client at %s is in %s: %s', (host, range, expected) => {
  expect(isInIpRange(createIpIdentity(host).id, range)).toBe(expected);
});

test.each(['', '10.1', '010.0.0.1', '10.0.0.256', '10.0.0.0/', '10.0.0.0/-1', '::/129', ' 10.0.0.1'])(
  '%j is not a valid range',
  (text) => {
    expect(isIpRange(text)).toBe(false);
  },
);
