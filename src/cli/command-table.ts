import type { Command } from 'commander';
import type { Invocation } from './invocation.ts';

interface CommandEntry {
  /** The arguments, as `quorate --help` lists them. */
  readonly synopsis: string;
  readonly description: string;
  readonly load: () => Promise<(program: Command, invocation: Invocation) => void>;
}

/** One lazy import per command, so that none loads another's dependencies. `--help` lists them in this order. */
const COMMANDS: Readonly<Record<string, CommandEntry>> = {
  server: {
    synopsis: '[options] <zoo.cfg>',
    description: 'run one server of an ensemble, until SIGTERM or SIGINT',
    load: async () => (await import('./commands/server.ts')).addServerCommand,
  },
  dev: {
    synopsis: '[options]',
    description: 'run a temporary ensemble on this machine, until interrupted',
    load: async () => (await import('./commands/dev.ts')).addDevCommand,
  },
  status: {
    synopsis: '[options] [hosts]',
    description: "show each server's role, zxid and lag",
    load: async () => (await import('./commands/status.ts')).addStatusCommand,
  },
  shell: {
    synopsis: '[options] [command...]',
    description: 'run zkCli commands from the arguments, from stdin, or at a prompt',
    load: async () => (await import('./commands/shell.ts')).addShellCommand,
  },
  tree: {
    synopsis: '[options] [path]',
    description: 'print the subtree at a path',
    load: async () => (await import('./commands/tree.ts')).addTreeCommand,
  },
  watch: {
    synopsis: '[options] <path>',
    description: 'print each change at or under a path, until interrupted',
    load: async () => (await import('./commands/watch.ts')).addWatchCommand,
  },
  lock: {
    synopsis: '[options] <path> <command...>',
    description: 'run a command while holding a lock, and terminate it if the lock is lost',
    load: async () => (await import('./commands/lock.ts')).addLockCommand,
  },
  config: {
    synopsis: '',
    description: "read and publish a config centre's values",
    load: async () => (await import('./commands/config.ts')).addConfigCommand,
  },
  init: {
    synopsis: '<zoo.cfg>',
    description: 'seed an empty data directory, so that a new ensemble can start with only a majority of its voters',
    load: async () => (await import('./commands/init.ts')).addInitCommand,
  },
  import: {
    synopsis: '[options] <server>',
    description: "seed a new ensemble's data directory from the files of a stopped Apache ZooKeeper server",
    load: async () => (await import('./commands/import.ts')).addImportCommand,
  },
  backup: {
    synopsis: '[options] <server> <file>',
    description: "write a server's committed data to one file; the server may be running",
    load: async () => (await import('./commands/backup.ts')).addBackupCommand,
  },
  restore: {
    synopsis: '[options] <file> <server>',
    description: "seed a new ensemble's data directory from a backup",
    load: async () => (await import('./commands/restore.ts')).addRestoreCommand,
  },
  inspect: {
    synopsis: '[options] <path>',
    description: 'verify a data directory or a backup and summarise its contents, without modifying it',
    load: async () => (await import('./commands/inspect.ts')).addInspectCommand,
  },
};

/** Loads the command that `args` name. The others are added only by name, for `--help` and for spelling suggestions. */
export async function addCommands(program: Command, invocation: Invocation, args: readonly string[]): Promise<void> {
  const selectedName = args.find((argument) => Object.hasOwn(COMMANDS, argument));
  for (const [name, { synopsis, description, load }] of Object.entries(COMMANDS)) {
    if (name === selectedName) (await load())(program, invocation);
    else program.command(`${name} ${synopsis}`.trim());
    program.commands.at(-1)?.description(description);
  }
}
