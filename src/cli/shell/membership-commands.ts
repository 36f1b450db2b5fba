import { InvalidArgumentError, Option } from 'commander';
import type { Znode } from '../../client/results.ts';
import { BadArgumentsError } from '../../model/error-base.ts';
import { CONFIG_PATH } from '../../model/path.ts';
import { createIntegerParser } from '../argument-parsers.ts';
import type { DefineCommand } from './define-command.ts';
import { readMembersFile } from './members-file.ts';
import type { ShellSession } from './shell-session.ts';
import { toDataJson } from './zkcli-format.ts';

interface ReconfigFlags {
  readonly s?: boolean;
  readonly v?: bigint;
  readonly add?: string[];
  readonly remove?: number[];
  readonly members?: string[];
  readonly file?: string;
}

function createListParser<T>(parse: (item: string) => T): (text: string, previous?: T[]) => T[] {
  return (text, previous = []) => [...previous, ...text.split(',').map((item) => parse(item.trim()))];
}

/** zkCli also accepts `4=host:…`, without the `server.` prefix. */
function normalizeServerLine(text: string): string {
  return text.replace(/^(?=\d+=)/, 'server.');
}

function parseHexVersion(text: string): bigint {
  if (!/^[\da-f]{1,16}$/i.test(text)) throw new InvalidArgumentError('Expected the hex version that config prints.');
  return BigInt(`0x${text}`);
}

/** Formats the output of zkCli's `config -c`: the version, then the members' client addresses. */
function formatClientAddresses(config: string): string {
  const addresses = [...config.matchAll(/^server\.\d+=(\[.*?\]|[^:]*).*;(?:(.*):)?(\d+)$/gm)].map(
    ([, peerHost = '', host = '0.0.0.0', port = '']) => `${/^[0.:[\]]+$/.test(host) ? peerHost : host}:${port}`,
  );
  return `${/^version=(.*)/m.exec(config)?.[1] ?? ''} ${addresses.join(',')}`.trim();
}

/** Adds `config` and `reconfig`. */
export function addMembershipCommands(define: DefineCommand, session: ShellSession): void {
  const printConfig = ({ data, stat }: Znode, text: string, withStat = false): void =>
    session.printResult({ json: toDataJson(data), text, stat: withStat ? stat : undefined });

  define('config', "print the ensemble's members")
    .option('-c', 'print only the version and the client addresses')
    .option('-s', 'also print the Stat')
    .option('-w', 'set a one-time watch')
    .action(async ({ c, s, w }: { c?: boolean; s?: boolean; w?: boolean }) => {
      if (/\/./.test(session.servers)) throw new BadArgumentsError('config requires a session without a chroot.');
      const { client, watches } = await session.ensureConnected();
      const readConfig = (): Promise<Znode> => client.get(CONFIG_PATH, { signal: session.signal });
      const config = await (w ? watches.watchAndRead('data', CONFIG_PATH, readConfig) : readConfig());
      printConfig(config, c ? formatClientAddresses(config.data.toString()) : config.data.toString(), s);
    });

  const createExclusiveOption = (flags: string, description: string, ...conflictingOptions: string[]): Option =>
    new Option(flags, description).conflicts(['add', 'remove', ...conflictingOptions]);
  const parseServerList = createListParser(normalizeServerLine);
  const parseIdList = createListParser(createIntegerParser(0, Number.MAX_SAFE_INTEGER));
  define('reconfig', "change the ensemble's members; the long flags also work with one dash")
    .option('--add <servers>', 'comma-separated server lines, such as server.4=h4:2888:3888;2181', parseServerList)
    .option('--remove <ids>', 'comma-separated server ids', parseIdList)
    .addOption(
      createExclusiveOption('--members <servers>', 'the complete new membership', 'file').argParser(parseServerList),
    )
    .addOption(createExclusiveOption('--file <file>', 'a file whose server.N lines are the complete new membership'))
    .option('-v <version>', 'expected configuration version, as config prints it', parseHexVersion)
    .option('-s', 'also print the Stat')
    .action(async ({ s, v: version, add: joining, remove: leaving, file, ...flags }: ReconfigFlags) => {
      const { signal } = session;
      const members = file === undefined ? flags.members : await readMembersFile(file);
      if (!(joining ?? leaving ?? members)) {
        throw new BadArgumentsError('reconfig requires -add, -remove, -members or -file.');
      }
      const { client } = await session.ensureConnected();
      const config = await client.reconfig({ joining, leaving, members, version }, { signal });
      printConfig(config, `Committed new configuration:\n${config.data.toString()}`, s);
    });
}
