// Packs the project, installs the tarball in an empty project with scripts disabled, and uses it there.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdtempDisposableSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

// Each is the compiler, then its arguments.
const COMPILATIONS = [
  ['tsc', '--module', 'nodenext', 'typed.mts', 'typed.cts'],
  ['tsc', '--module', 'preserve', '--moduleResolution', 'bundler', 'typed.mts'],
  // Older CommonJS projects, which don't read `exports`. TypeScript 7 has no node10 resolution.
  ['tsc6', '--module', 'commonjs', '--moduleResolution', 'node10', '--ignoreDeprecations', '6.0', 'typed.cts'],
];
const STRICT_FLAGS = ['--noEmit', '--strict', '--exactOptionalPropertyTypes', '--target', 'es2022', '--lib', 'es2022'];

const root = fileURLToPath(new URL('../../..', import.meta.url));
const { name, version, exports, devDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
using temporaryDirectory = mkdtempDisposableSync(join(tmpdir(), 'quorate-install-'));
const project = temporaryDirectory.path;
const tarball = join(project, `${name}-${version}.tgz`);
const runCommand = (command, args, cwd = project) =>
  execFileSync(command, args, { cwd, stdio: 'inherit', timeout: 600_000 });
const getBinPath = (command) => join(root, 'node_modules/.bin', command);

const typedSource = `${Object.keys(exports)
  .filter((entry) => entry !== './package.json')
  .map((entry, index) => `export * as entry${index} from 'quorate${entry.slice(1)}';`)
  .join('\n')}
import { connect } from 'quorate';
import { lock } from 'quorate/recipes';

export async function main(): Promise<bigint> {
  await using client = await connect('zk1:2181');
  // @ts-expect-error data is a Buffer. If Node's types were missing, it would be any.
  const text: string = (await client.get('/a')).data;
  return await lock(client, text).run((held) => held.token);
}
`;

runCommand('npm', ['pack', '--loglevel=warn', '--pack-destination', project], root);
runCommand(getBinPath('publint'), ['run', tarball, '--strict']);

writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
const nodeTypes = `@types/node@${devDependencies['@types/node']}`;
runCommand('npm', ['install', '--ignore-scripts', '--no-audit', '--no-fund', tarball, nodeTypes]);
copyFileSync(new URL('use-package.ts', import.meta.url), join(project, 'use-package.ts'));
runCommand(process.execPath, ['use-package.ts']);

for (const file of ['typed.mts', 'typed.cts']) writeFileSync(join(project, file), typedSource);
for (const [compiler, ...args] of COMPILATIONS) runCommand(getBinPath(compiler), [...STRICT_FLAGS, ...args]);
console.log('The installed package works.');
