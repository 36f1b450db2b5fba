import { BadArgumentsError } from '../../model/error-base.ts';
import { MAX_REQUEST_BYTES } from '../../model/limits.ts';
import { parseAcl } from '../acl-text.ts';
import { setDescendantAcls } from '../subtree.ts';
import { readInput } from '../read-input.ts';
import { createIntegerParser, parseZnodePath } from '../argument-parsers.ts';
import type { DefineCommand } from './define-command.ts';
import type { ShellSession } from './shell-session.ts';

interface WriteFlags {
  readonly s?: boolean;
  readonly e?: boolean;
  readonly c?: boolean;
  readonly p?: boolean;
  readonly R?: boolean;
  readonly t?: number;
  readonly v?: number;
  readonly file?: string;
}

const FILE_FLAG = ['--file <file>', 'read the data from a file, or from stdin with -'] as const;

/** As in ZooKeeper, -1 matches any version. */
function getExpectedVersion({ v }: WriteFlags): number | undefined {
  return v === -1 ? undefined : v;
}

/** Adds the commands that write znodes. */
export function addWriteCommands(define: DefineCommand, session: ShellSession): void {
  const versionFlag = ['-v <version>', 'expected version', createIntegerParser(-(2 ** 31))] as const;

  async function readData(
    dataArgument: string | undefined,
    { file }: WriteFlags,
  ): Promise<string | Buffer | undefined> {
    if (file === undefined) return dataArgument;
    if (dataArgument !== undefined) throw new BadArgumentsError('Pass either a data argument or --file, not both.');
    if (file === '-' && session.mode !== 'one-shot') {
      throw new BadArgumentsError('--file - cannot be used while commands are read from stdin. Pass a file name.');
    }
    return readInput(file, () => session.invocation.io.stdin, MAX_REQUEST_BYTES, session.signal);
  }

  /** Rejects a trailing slash in scripts: `deleteall /app/$NAME` with an empty variable would delete all of /app. */
  function parseSubtreePath(rawPath: string): string {
    if (session.mode === 'interactive' || !rawPath.endsWith('/')) return parseZnodePath(rawPath);
    throw new BadArgumentsError(
      `Nothing was changed: ${rawPath} ends in a slash, which may be due to an empty variable. Remove the slash.`,
    );
  }

  define('create <path> [data] [acl]', 'create a znode')
    .option('-s', 'sequential: append a ten-digit counter to the name')
    .option('-e', 'ephemeral: deleted when the session ends')
    .option('-c', 'container: deleted after its last child')
    .option(
      '-t <ttl>',
      'TTL: deleted once childless and unmodified for this many ms',
      createIntegerParser(1, 2 ** 40 - 1),
    )
    .option('-p', 'also create missing parents')
    .option(...FILE_FLAG)
    .action(
      async (rawPath: string, dataArgument: string | undefined, aclText: string | undefined, flags: WriteFlags) => {
        const acl = aclText === undefined ? undefined : parseAcl(aclText);
        const data = await readData(dataArgument, flags);
        const { client } = await session.ensureConnected();
        const { s: sequential, e: ephemeral, c: container, p: parents, t: ttlMs } = flags;
        const options = { sequential, ephemeral, container, parents, ttlMs, acl, signal: session.signal };
        const path = await client.create(sequential ? rawPath : parseZnodePath(rawPath), data, options);
        session.printResult({ json: { path }, text: `Created ${path}` });
      },
    );

  define('set', "replace a znode's data")
    .argument('<path>', 'znode path', parseZnodePath)
    .argument('[data]', 'new data; quote it if it contains spaces')
    .option('-s', 'print the new Stat')
    .option(...versionFlag)
    .option(...FILE_FLAG)
    .action(async (path: string, dataArgument: string | undefined, flags: WriteFlags) => {
      const data = await readData(dataArgument, flags);
      if (data === undefined) throw new BadArgumentsError('set requires data or --file. For empty data, pass "".');
      const { client } = await session.ensureConnected();
      const stat = await client.set(path, data, { version: getExpectedVersion(flags), signal: session.signal });
      session.printResult({ json: { path }, stat, isStatImplicit: !flags.s });
    });

  define('delete', 'delete a znode that has no children')
    .argument('<path>', 'znode path', parseZnodePath)
    .option(...versionFlag)
    .action(async (path: string, flags: WriteFlags) => {
      const { client } = await session.ensureConnected();
      await client.delete(path, { version: getExpectedVersion(flags), signal: session.signal });
      session.printResult({ json: { path } });
    });

  define('deleteall <path>', 'delete a znode and all its descendants')
    .alias('rmr')
    .option('-b <size>', 'no effect: the batch size is automatic', createIntegerParser(0))
    .action(async (rawPath: string) => {
      const path = parseSubtreePath(rawPath);
      const { client } = await session.ensureConnected();
      await client.delete(path, { recursive: true, signal: session.signal });
      session.printResult({ json: { path } });
    });

  define('setAcl', "replace a znode's ACL")
    .argument('<path>', 'znode path')
    .argument('<acl>', 'new ACL, such as auth::cdrwa,world:anyone:r', parseAcl)
    .option('-s', 'print the new Stat')
    .option(...versionFlag)
    .option('-R', 'also replace the ACL of every descendant')
    .action(async (rawPath: string, acl: ReturnType<typeof parseAcl>, flags: WriteFlags) => {
      // "/" is exempt from the trailing-slash check, because scripts commonly secure the whole tree.
      const path = flags.R && rawPath !== '/' ? parseSubtreePath(rawPath) : parseZnodePath(rawPath);
      const { signal } = session;
      if (flags.R && flags.v !== undefined) throw new BadArgumentsError('-v cannot be used with -R.');
      const { client } = await session.ensureConnected();
      if (flags.R) await setDescendantAcls(client, path, acl, signal);
      const stat = await client.setAcl(path, acl, { version: getExpectedVersion(flags), signal });
      session.printResult({ json: { path }, stat: flags.s ? stat : undefined });
    });
}
