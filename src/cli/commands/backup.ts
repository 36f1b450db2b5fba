import type { Command } from 'commander';
import { createBackup } from '../../data-tools/backup.ts';
import { resolveDataLocation } from '../../data-tools/data-location.ts';
import {
  addDirectoryOptions,
  formatTreeSummary,
  runDataCommand,
  SERVER_ARGUMENT_DESCRIPTION,
  type DataFlags,
} from '../data-command.ts';
import type { Invocation } from '../invocation.ts';

interface BackupFlags extends DataFlags {
  readonly includeUnconfirmed?: boolean;
  readonly allowStale?: boolean;
}

/** Adds `quorate backup`. */
export function addBackupCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('backup')
    .argument('<server>', SERVER_ARGUMENT_DESCRIPTION)
    .argument('<file>', 'the backup file to create, which must not exist')
    .option('--include-unconfirmed', 'include writes not known to be committed, to recover from the loss of a quorum')
    .option('--allow-stale', 'back up a member that has no leader, and so may lack the latest writes');
  addDirectoryOptions(command).action((server: string, file: string, flags: BackupFlags) =>
    runDataCommand(invocation, flags, async (progressOptions) => {
      const { includeUnconfirmed, allowStale } = flags;
      const location = await resolveDataLocation(server, flags);
      const report = await createBackup(location, file, { ...progressOptions, includeUnconfirmed, allowStale });
      return { report, lines: [`Wrote backup ${report.id} to ${file}: ${formatTreeSummary(report)}.`] };
    }),
  );
}
