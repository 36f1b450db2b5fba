import { Argument } from 'commander';
import { BadArgumentsError } from '../../model/error-base.ts';
import { getPackageVersion } from '../../runtime/node/version.ts';
import { createIntegerParser } from '../argument-parsers.ts';
import { parseCredentials } from '../open-client.ts';
import { escapeSingleLine } from '../terminal-output.ts';
import type { DefineCommand } from './define-command.ts';
import type { ShellSession } from './shell-session.ts';

const HISTORY_DISPLAY_COUNT = 11;

/** Adds the commands that manage the session and the shell itself. */
export function addSessionCommands(
  define: DefineCommand,
  session: ShellSession,
  runLine: (line: string) => Promise<void>,
): void {
  define('connect [hosts]', 'close the session, and open a new one (default: on the same servers)').action(
    async (hosts: string | undefined) => {
      await session.connect(hosts ?? session.servers);
      session.printResult({ json: { servers: session.servers } });
    },
  );

  define('close', 'close the session').action(async () => {
    await session.close();
    session.printResult({ json: {} });
  });

  define('addauth <scheme> <credentials>', 'authenticate, as in addauth digest user:password').action(
    async (scheme: string, text: string) => {
      if (scheme !== 'digest') throw new BadArgumentsError('addauth supports only the digest scheme.');
      const credentials = parseCredentials(text, 'addauth digest');
      const { client } = await session.ensureConnected();
      await client.addAuth(credentials, { signal: session.signal });
      session.printResult({ json: { user: credentials.user } });
    },
  );

  define('whoami', "list this connection's authenticated identities").action(async () => {
    const { client } = await session.ensureConnected();
    const identities = await client.whoAmI({ signal: session.signal });
    const lines = identities.map(({ scheme, user }) => escapeSingleLine(`${scheme}: ${user}`));
    session.printResult({ json: { identities }, text: ['Auth scheme: User', ...lines].join('\n') });
  });

  define('quit', 'close the session and exit')
    .alias('exit')
    .action(() => void (session.hasQuit = true));

  define('printwatches', 'show or hide watch events')
    .addArgument(new Argument('[setting]').choices(['on', 'off']))
    .action((setting: string | undefined) => {
      if (setting) session.printsWatches = setting === 'on';
      const { printsWatches } = session;
      const text = setting ? undefined : `printwatches is ${printsWatches ? 'on' : 'off'}`;
      session.printResult({ json: { printsWatches }, text });
    });

  define('history', "list this session's recent commands").action(() => {
    const history = session.history.map((line, number) => ({ number, line })).slice(-HISTORY_DISPLAY_COUNT);
    const text = history.map(({ number, line }) => `${number} - ${line || '(redacted)'}`).join('\n');
    session.printResult({ json: { history }, text: text || undefined });
  });

  define('redo', 'run a command from the history again')
    .argument('<number>', 'the number that history shows', createIntegerParser(0))
    .action(async (number: number) => {
      const line = session.history[number];
      if (!line || /^\W*redo\b/.test(line)) throw new BadArgumentsError(`There is no command ${number} to redo.`);
      await runLine(line);
    });

  define('version', "print the shell's version").action(() => {
    const version = getPackageVersion();
    session.printResult({ json: { version }, text: `quorate ${version}` });
  });

  define('setquota [arguments...]', 'not supported; nor are listquota and delquota')
    .aliases(['listquota', 'delquota'])
    .allowUnknownOption()
    .action(() => {
      throw new BadArgumentsError('quorate does not support quotas. On Apache ZooKeeper, manage them with zkCli.sh.');
    });
}
