import type { Command } from 'commander';
import { seedFolder } from '../../../adapters/zab/index.ts';
import { loadZooCfg } from '../../server/config/zoo-cfg.ts';
import { runDataCommand, type DataCommandResult } from '../data-command.ts';
import type { Invocation } from '../invocation.ts';

/** Adds `quorate init`. */
export function addInitCommand(program: Command, invocation: Invocation): void {
  program
    .command('init')
    .argument('<zoo.cfg>', "the server's configuration file")
    .addHelpText(
      'after',
      '\nRun it once, manually, on a majority of the voters. Do not run it for a replacement or an added server.',
    )
    .action((file: string) => runDataCommand(invocation, {}, () => runInit(file)));
}

async function runInit(file: string): Promise<DataCommandResult> {
  const { id, members, dataDir, logDir } = await loadZooCfg(file);
  await seedFolder({ id, members, dataDir, logDir });
  const line = `Seeded ${dataDir}. The ensemble forms once a majority of its voters are seeded and running.`;
  return { report: { warnings: [] }, lines: [line] };
}
