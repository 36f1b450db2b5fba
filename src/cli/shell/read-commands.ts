import { Argument, Option, type Command } from 'commander';
import type { Client } from '../../client/client.ts';
import { BadArgumentsError } from '../../model/error-base.ts';
import { NoAuthError, NoNodeError } from '../../model/errors.ts';
import { formatPermissions } from '../acl-text.ts';
import { flattenPreOrder, readSubtree } from '../subtree.ts';
import type { ZkCliWatchKind } from './zkcli-watches.ts';
import { parseZnodePath } from '../argument-parsers.ts';
import { escapeSingleLine } from '../terminal-output.ts';
import { toDataJson } from './zkcli-format.ts';
import type { DefineCommand } from './define-command.ts';
import type { ShellSession } from './shell-session.ts';

interface ReadFlags {
  readonly s?: boolean;
  readonly w?: boolean;
  readonly R?: boolean;
}

function throwNoNode(op: string, path: string): never {
  throw new NoNodeError(`${op} ${path} failed: the znode does not exist.`, { path });
}

/** Adds the commands that read and watch znodes. */
export function addReadCommands(define: DefineCommand, session: ShellSession): void {
  const definePathCommand = (name: string, description: string): Command =>
    define(name, description).argument('<path>', 'znode path', parseZnodePath);
  const defineWatchableCommand = (name: string, description: string): Command =>
    definePathCommand(name, description)
      .addArgument(new Argument('[watch]', 'same as -w').choices(['watch', 'true']))
      .option('-w', 'set a one-time watch');

  /** Runs `request`, after setting a watch of `watchKind` on `path` if one is given. */
  async function runRead<T>(
    path: string,
    watchKind: ZkCliWatchKind | undefined,
    request: (client: Client) => Promise<T>,
  ): Promise<T> {
    const { client, watches } = await session.ensureConnected();
    return watchKind ? watches.watchAndRead(watchKind, path, () => request(client)) : request(client);
  }

  async function listChildren(path: string, watchArgument: string | undefined, { s, w }: ReadFlags): Promise<void> {
    const { signal } = session;
    const [children, stat] = await runRead(path, w || watchArgument ? 'children' : undefined, (client) =>
      Promise.all([client.children(path, { signal }), s ? client.exists(path, { signal }) : undefined]),
    );
    session.printResult({ json: { path, children }, text: `[${children.join(', ')}]`, stat });
  }

  async function listDescendants(path: string, watchArgument: string | undefined, { w }: ReadFlags): Promise<void> {
    const { signal } = session;
    const root = await runRead(path, w || watchArgument ? 'subtree' : undefined, (client) =>
      readSubtree(client, path, { signal }),
    );
    const nodes = flattenPreOrder(root);
    // zkCli's order: all children of a znode, then the descendants of each child.
    const paths = [path, ...nodes.flatMap(({ children }) => children.map((child) => child.path))];
    session.printResult({ json: { path, paths }, text: paths.join('\n') });
    const forbiddenPath = nodes.find(({ isForbidden }) => isForbidden)?.path;
    if (forbiddenPath) {
      const message = `The list is incomplete: no permission to list the children of ${forbiddenPath}.`;
      throw new NoAuthError(message, { path: forbiddenPath });
    }
  }

  defineWatchableCommand('ls', "list a znode's children")
    .option('-s', 'also print the Stat')
    .addOption(new Option('-R', 'list all descendants').conflicts('s'))
    .action((path: string, watchArgument: string | undefined, flags: ReadFlags) =>
      (flags.R ? listDescendants : listChildren)(path, watchArgument, flags),
    );

  defineWatchableCommand('ls2', 'same as ls -s').action(
    (path: string, watchArgument: string | undefined, flags: ReadFlags) =>
      listChildren(path, watchArgument, { ...flags, s: true }),
  );

  defineWatchableCommand('get', "print a znode's data")
    .option('-s', 'also print the Stat')
    .action(async (path: string, watchArgument: string | undefined, { s, w }: ReadFlags) => {
      const { data, stat } = await runRead(path, w || watchArgument ? 'data' : undefined, (client) =>
        client.get(path, { signal: session.signal }),
      );
      session.printResult({ json: { path, ...toDataJson(data) }, data, stat, isStatImplicit: !s });
    });

  defineWatchableCommand('stat', "print a znode's Stat; with -w, the znode need not exist").action(
    async (path: string, watchArgument: string | undefined, { w }: ReadFlags) => {
      const watch = w || watchArgument ? 'data' : undefined;
      const stat = await runRead(path, watch, (client) => client.exists(path, { signal: session.signal }));
      if (!stat && !watch) throwNoNode('stat', path);
      session.printResult({
        json: { path, stat: null },
        text: stat ? undefined : `Node does not exist: ${path}`,
        stat,
      });
    },
  );

  definePathCommand('getAcl', "print a znode's ACL")
    .option('-s', 'also print the Stat')
    .action(async (path: string, { s }: ReadFlags) => {
      const { acl, stat } = await runRead(path, undefined, (client) => client.getAcl(path, { signal: session.signal }));
      const entries = acl.map(({ scheme, id, perms }) => ({ scheme, id, perms: formatPermissions(perms) }));
      const text = entries
        .map(({ scheme, id, perms }) => `${escapeSingleLine(`'${scheme},'${id}`)}\n: ${perms}`)
        .join('\n');
      session.printResult({ json: { path, acl: entries }, text, stat: s ? stat : undefined });
    });

  definePathCommand('getAllChildrenNumber', "count a znode's descendants").action(async (path: string) => {
    const count = await runRead(path, undefined, (client) => client.countDescendants(path, { signal: session.signal }));
    session.printResult({ json: { path, count }, text: String(count) });
  });

  define('getEphemerals [prefix]', "list this session's ephemeral znodes").action(
    async (prefix: string | undefined) => {
      const { client } = await session.ensureConnected();
      const paths = await client.ephemerals(prefix, { signal: session.signal });
      session.printResult({ json: { paths }, text: `[${paths.join(', ')}]` });
    },
  );

  definePathCommand('sync', 'wait for the connected server to catch up with the leader').action(
    async (path: string) => {
      await runRead(path, undefined, (client) => client.sync(path, { signal: session.signal }));
      session.printResult({ json: { path }, text: 'Sync is OK' });
    },
  );

  definePathCommand('addWatch', 'set a persistent watch')
    .addOption(
      new Option('-m <mode>', 'watch mode; PERSISTENT excludes descendants')
        .choices(['PERSISTENT', 'PERSISTENT_RECURSIVE'])
        .default('PERSISTENT_RECURSIVE'),
    )
    .action(async (path: string, { m }: { m: string }) => {
      const kind = m === 'PERSISTENT' ? 'persistent' : 'recursive';
      await runRead(path, kind, (client) => client.sync(path, { signal: session.signal }));
      session.printResult({ json: { path } });
    });

  definePathCommand('removewatches', 'remove the watches on a znode')
    .option('-c', 'only child watches, which ls sets')
    .option('-d', 'only data watches, which get and stat set')
    .option('-a', 'all watches (the default)')
    .option('-l', 'no effect: watches are always removed, even while disconnected')
    .action((path: string, { c, d }: { c?: boolean; d?: boolean }) => {
      const allKinds = ['data', 'children', 'subtree', 'persistent', 'recursive'] as const;
      const kinds = c ? (['children', 'subtree'] as const) : d ? (['data'] as const) : allKinds;
      if (!session.connection?.watches.remove(path, kinds)) {
        throw new BadArgumentsError(`No matching watch is set on ${path}.`, { path });
      }
      session.printResult({ json: { path } });
    });
}
