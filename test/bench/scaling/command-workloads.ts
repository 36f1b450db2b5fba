// Scaling workloads of the command line. run-workload.ts describes their context. A command's cost includes Node's start-up.
import { execFile } from 'node:child_process';
import { mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { CLI_PATH } from '../../../docs/examples/tour/ensemble.ts';
import { CPU_PROBE_FLAGS, parseReadings } from './cpu-probe.ts';
import { createChildren, range } from './helpers.ts';

async function measureCommands({ client, target, root, size, measure, addReadings }) {
  const measureCommand = (name, count, args, input = '') =>
    measure(name, count, async () => {
      const options = { env: { ...process.env, QUORATE_SERVER: target }, maxBuffer: Infinity };
      const running = promisify(execFile)(process.execPath, [...CPU_PROBE_FLAGS, CLI_PATH, ...args], options);
      running.child.stdin.end(input);
      addReadings(parseReadings((await running).stderr));
    });
  const parent = `${root}/wide`;
  await createChildren(client, parent, size);
  await measureCommand('shell get', 1, ['shell', 'get', `${parent}/0`]);
  await measureCommand('lock', 1, ['lock', `${root}/lock`, '--', 'true']);
  await measureCommand('status', 1, ['status']);
  await measureCommand('shell ls, per name', size, ['shell', 'ls', parent]);
  await measureCommand('shell ls -R, per znode', size, ['shell', 'ls', '-R', parent]);
  await measureCommand('tree, per znode', size, ['tree', parent]);
  const script = range(size / 50).map((index) => `set ${parent}/${index} new\n`);
  await measureCommand('shell script, per line', script.length, ['shell'], script.join(''));
  await measureCommand('shell deleteall, per znode', size, ['shell', 'deleteall', parent]);

  await using directory = await mkdtempDisposable(join(tmpdir(), 'quorate-bench-'));
  const [file, fields] = [join(directory.path, 'flags.yaml'), range(size / 10).map((index) => `flag${index}: true\n`)];
  await writeFile(file, fields.join(''));
  await measureCommand('config publish, per field', fields.length, ['config', 'publish', `${root}/flags`, file]);
  await measureCommand('config get, per field', fields.length, ['config', 'get', `${root}/flags`]);
}

export const COMMAND_WORKLOADS = {
  commands: { sizeUnit: 'znodes', size: 100_000, isAtLimit: true, run: measureCommands, onlyInterfaces: ['cli'] },
};
