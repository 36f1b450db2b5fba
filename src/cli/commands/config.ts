import { type Command, Option } from 'commander';
import type { ConfigCentre, ReleaseOptions } from '../../../recipes/config-centre/types.ts';
import { raceWithSignal } from '../../util/abort.ts';
import { createIntegerParser, parseZnodePath } from '../argument-parsers.ts';
import { detectConfigFormat, MAX_CONFIG_FILE_BYTES, parseConfig, type ConfigFormat } from '../config/config-file.ts';
import { assertReadable, createNotPublishedError, openConfig } from '../config/open-config.ts';
import { addClientCommand, createAclOption, type ConnectionFlags } from '../connection-flags.ts';
import { createUsageErrorHandler, ExitCode } from '../exit-codes.ts';
import type { Invocation } from '../invocation.ts';
import { openClient } from '../open-client.ts';
import { readInput } from '../read-input.ts';
import { formatTable } from '../terminal-output.ts';

/** The flags of all `config` subcommands. */
interface ConfigFlags extends ConnectionFlags {
  readonly release?: number;
  readonly format?: ConfigFormat;
  readonly note?: string;
  readonly author?: string;
  readonly ifLatest?: number;
}

/** Adds `quorate config` and its subcommands. */
export function addConfigCommand(program: Command, invocation: Invocation): void {
  const config = program.command('config').exitOverride(createUsageErrorHandler(ExitCode.USAGE));
  const addSubcommand = (name: string, description: string): Command =>
    addClientCommand(config, name)
      .description(description)
      .argument('<path>', 'path of the config centre', parseZnodePath)
      .option('--json', 'print the result as a line of JSON');
  const addReleaseSubcommand = (name: string, description: string): Command =>
    addSubcommand(name, description)
      .option('-m, --note <text>', 'release note')
      .option('--author <name>', 'author of the release (default: $USER)')
      .option('--if-latest <release>', 'fail unless this is the latest release (0 for none)', createIntegerParser(0))
      .addOption(createAclOption());

  addSubcommand('get', 'print the current value as JSON')
    .option('--release <number>', 'print the value of this release instead', createIntegerParser(1))
    .action((path: string, flags: ConfigFlags) => invocation.run(flags, () => runGet(invocation, flags, path)));

  addReleaseSubcommand('publish', 'publish the value in a JSON or YAML file as a new release')
    .argument('<file>', 'the file, or - for stdin')
    .addOption(new Option('--format <format>', 'file format (default: from the extension)').choices(['json', 'yaml']))
    .action((path: string, file: string, flags: ConfigFlags) =>
      invocation.run(flags, () => runPublish(invocation, flags, path, file)),
    );

  addSubcommand('history', 'list the retained releases, newest first').action((path: string, flags: ConfigFlags) =>
    invocation.run(flags, () => runHistory(invocation, flags, path)),
  );

  addReleaseSubcommand('rollback', "publish an earlier release's value as a new release")
    .argument('<release>', 'release number', createIntegerParser(1))
    .action((path: string, release: number, flags: ConfigFlags) =>
      invocation.run(flags, () => runRollback(invocation, flags, path, release)),
    );

  addSubcommand('watch', 'print the current value, and each new one, as a line of JSON').action(
    (path: string, flags: ConfigFlags) => invocation.run(flags, () => runWatch(invocation, flags, path)),
  );
}

async function withConfig<T>(
  invocation: Invocation,
  flags: ConfigFlags,
  path: string,
  task: (config: ConfigCentre<unknown>) => Promise<T>,
): Promise<T> {
  await using client = await openClient(invocation, flags);
  await using config = await openConfig(client, path, invocation.signal);
  return await task(config);
}

async function createRelease(
  invocation: Invocation,
  flags: ConfigFlags,
  path: string,
  commit: (config: ConfigCentre<unknown>, options: ReleaseOptions) => Promise<number>,
): Promise<void> {
  const { note, ifLatest, author = invocation.io.env.USER } = flags;
  const options = { note, author, ifLatest, signal: invocation.signal };
  const release = await withConfig(invocation, flags, path, (config) => commit(config, options));
  if (flags.json) invocation.printJson({ path, release });
  else invocation.print(`Made release ${release} of ${path}`);
}

async function runGet(invocation: Invocation, flags: ConfigFlags, path: string): Promise<void> {
  const release = await withConfig(invocation, flags, path, async (config) => {
    if (flags.release !== undefined) {
      return (await config.history({ signal: invocation.signal })).find(({ number }) => number === flags.release);
    }
    assertReadable(config);
    return { number: config.release, value: config.value };
  });
  if (release?.value === undefined) throw createNotPublishedError(path, flags.release);
  if (flags.json) invocation.printJson({ path, release: release.number, value: release.value });
  else invocation.printJson(release.value, 2);
}

async function runPublish(invocation: Invocation, flags: ConfigFlags, path: string, file: string): Promise<void> {
  const format = flags.format ?? detectConfigFormat(file);
  const bytes = await readInput(file, () => invocation.io.stdin, MAX_CONFIG_FILE_BYTES, invocation.signal);
  const value = parseConfig(file === '-' ? 'stdin' : file, bytes, format);
  await createRelease(invocation, flags, path, (config, options) => config.publish(value, options));
}

function runRollback(invocation: Invocation, flags: ConfigFlags, path: string, release: number): Promise<void> {
  return createRelease(invocation, flags, path, (config, options) => config.rollback(release, options));
}

async function runHistory(invocation: Invocation, flags: ConfigFlags, path: string): Promise<void> {
  const releases = await withConfig(invocation, flags, path, (config) => config.history({ signal: invocation.signal }));
  if (releases.length === 0) throw createNotPublishedError(path);
  const rows = releases.map(({ number, releasedAtMs, kind, source, author = '', note = '' }) => [
    String(number),
    new Date(releasedAtMs).toISOString(),
    source === undefined ? kind : `${kind} (${source})`,
    author,
    note,
  ]);
  if (flags.json) invocation.printJson({ path, releases });
  else invocation.print(formatTable([['RELEASE', 'TIME', 'KIND', 'AUTHOR', 'NOTE'], ...rows]));
}

function runWatch(invocation: Invocation, flags: ConfigFlags, path: string): Promise<void> {
  return withConfig(invocation, flags, path, (config) => {
    config.value$.subscribe((value) => {
      const line = flags.json ? { path, release: config.release, value } : value;
      if (value !== undefined) invocation.printEvent(() => invocation.printJson(line));
      else if (!flags.json) invocation.warn(createNotPublishedError(path).message);
    });
    // An invalid or missing release is only reported, because a later one replaces it. Any other error ends the watch.
    const failure = new Promise<void>((_, reject) =>
      config.rejected$.subscribe((error) =>
        ['INVALID_CONFIG', 'NO_NODE'].includes(error.code)
          ? void invocation.reportError(error, flags.json)
          : reject(error),
      ),
    );
    return raceWithSignal(failure, invocation.signal);
  });
}
