import type { Command } from 'commander';
import { toError } from '../../model/error-base.ts';
import { NoNodeError } from '../../model/errors.ts';
import { createIntegerParser, parseZnodePath } from '../argument-parsers.ts';
import { addClientCommand, getConnectionString, LOCAL_SERVER, type ConnectionFlags } from '../connection-flags.ts';
import type { Invocation } from '../invocation.ts';
import { openClient } from '../open-client.ts';

interface WatchFlags extends ConnectionFlags {
  readonly recursive: boolean;
  readonly count?: number;
}

/** Adds `quorate watch`. */
export function addWatchCommand(program: Command, invocation: Invocation): void {
  addClientCommand(program, 'watch')
    .argument('<path>', 'znode path, which need not exist', parseZnodePath)
    .option('--no-recursive', 'watch only the znode and its list of children')
    .option('-n, --count <changes>', 'exit after this many changes', createIntegerParser(1))
    .option('--json', 'print a line of JSON for each change')
    .action((path: string, flags: WatchFlags) => invocation.run(flags, () => runWatch(invocation, flags, path)));
}

async function runWatch(invocation: Invocation, flags: WatchFlags, path: string): Promise<void> {
  const { signal } = invocation;
  await using client = await openClient(invocation, flags, getConnectionString(invocation, flags, LOCAL_SERVER));
  const finished = Promise.withResolvers<undefined>();
  signal.addEventListener('abort', () => finished.resolve(undefined));

  let remainingCount = flags.count ?? Infinity;
  const subscription = client.events(path, { recursive: flags.recursive }).subscribe({
    next: (event) => {
      const time = new Date().toISOString();
      invocation.printEvent(() =>
        flags.json ? invocation.printJson({ time, ...event }) : invocation.print(`${time} ${event.type} ${event.path}`),
      );
      if (event.type === 'gap' || --remainingCount > 0) return;
      subscription.unsubscribe();
      finished.resolve(undefined);
    },
    error: finished.reject,
  });

  const onWatchSet = (): void => {
    if (!flags.json) invocation.warn(`Watching ${path}`);
  };
  // This response arrives after the watch is set. It also detects an unreadable znode, which would fire no events.
  client.children(path, { signal }).then(onWatchSet, (error: unknown) => {
    if (error instanceof NoNodeError) onWatchSet();
    else finished.reject(toError(error));
  });
  await finished.promise;
}
