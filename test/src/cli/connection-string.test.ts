import { expect, test } from 'vitest';
import { runCli, startServer } from './support.ts';

test.each(['status', 'tree /', 'watch /', 'shell ls /', 'lock /a -- true', 'config get /a'])(
  'quorate %s rejects different chroots, and names them',
  async (command) => {
    const { hosts } = await startServer();
    const { code, stderr } = await runCli(command, { env: { QUORATE_SERVER: `${hosts}/one,${hosts}/two` } });
    expect(stderr).toContain('two different chroots, "/one" and "/two"');
    expect(code).not.toBe(0);
  },
);
