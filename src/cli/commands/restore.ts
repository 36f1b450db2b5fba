import type { Command } from 'commander';
import { resolveSeedTarget } from '../../data-tools/data-location.ts';
import { restoreBackup } from '../../data-tools/restore.ts';
import {
  addSeedTargetOptions,
  formatNextStep,
  formatTreeSummary,
  runDataCommand,
  SERVER_ARGUMENT_DESCRIPTION,
  type DataFlags,
} from '../data-command.ts';
import type { Invocation } from '../invocation.ts';

interface RestoreFlags extends DataFlags {
  readonly wait?: boolean;
}

/** Adds `quorate restore`. */
export function addRestoreCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('restore')
    .argument('<file>', 'the backup file')
    .argument('<server>', SERVER_ARGUMENT_DESCRIPTION)
    .option('--no-wait', 'skip the wait, if the old ensemble has been down for longer than any session timeout')
    .addHelpText(
      'after',
      '\nStop every old server first. The command waits for the longest session timeout, so that old locks expire.\n' +
        'Restore the same backup on a majority of the voters. To replace one server, start it with an empty data directory.',
    );
  addSeedTargetOptions(command).action((file: string, server: string, flags: RestoreFlags) => {
    const onWait = (waitMs: number): void => {
      if (flags.json) return;
      invocation.warn(
        `Waiting ${Math.ceil(waitMs / 1000)} s for locks held by clients of the old ensemble to expire. ` +
          'If it has been down for longer than any session timeout, interrupt this command and add --no-wait.',
      );
    };
    return runDataCommand(invocation, flags, async (progressOptions) => {
      const target = await resolveSeedTarget(server, flags);
      const report = await restoreBackup(file, target, { ...progressOptions, wait: flags.wait, onWait });
      return {
        report,
        lines: [`Restored ${formatTreeSummary(report)} into ${target.dataDir}.`, formatNextStep(report)],
      };
    });
  });
}
