// Shared by the commands that work on data directories: init, import, backup, restore and inspect.
import type { Command } from 'commander';
import type { DirectoryOptions } from '../data-tools/data-location.ts';
import type { ProgressOptions } from '../data-tools/progress-tracker.ts';
import type { SeedReport } from '../data-tools/seed-data-directory.ts';
import type { TreeSummary } from '../data-tools/trees.ts';
import { createIntegerParser } from './argument-parsers.ts';
import { createUsageErrorHandler, ExitCode } from './exit-codes.ts';
import type { Invocation } from './invocation.ts';
import { withProgress } from './progress-bar.ts';

export const SERVER_ARGUMENT_DESCRIPTION = "the server's zoo.cfg, or its data directory";

/** The flags that the data commands share. */
export interface DataFlags extends DirectoryOptions {
  readonly json?: boolean;
}

/** The output and exit code of a data command. */
export interface DataCommandResult {
  /** Printed with `--json`. */
  readonly report: { readonly warnings: readonly string[] };
  /** Printed without `--json`, after the report's warnings. */
  readonly lines: readonly string[];
  readonly exitCode?: number;
}

/** Adds `--log-dir` and `--json`. */
export function addDirectoryOptions(command: Command): Command {
  return command
    .exitOverride(createUsageErrorHandler(ExitCode.USAGE))
    .option('--log-dir <directory>', 'with a data directory: its log directory, if separate')
    .option('--json', 'print the result as JSON');
}

/** Adds the options of a command that seeds a data directory: those of {@link addDirectoryOptions}, and `--id`. */
export function addSeedTargetOptions(command: Command): Command {
  const parseServerId = createIntegerParser(0, Number.MAX_SAFE_INTEGER);
  return addDirectoryOptions(command).option('--id <number>', 'with a data directory: the server id', parseServerId);
}

/** Runs `task` with a progress bar, and prints its result. */
export function runDataCommand(
  invocation: Invocation,
  { json }: DataFlags,
  task: (options: ProgressOptions) => Promise<DataCommandResult>,
): Promise<void> {
  return invocation.run({ json }, async () => {
    const { report, lines, exitCode = ExitCode.OK } = await withProgress(invocation, task);
    if (json) {
      invocation.printJson(report);
    } else {
      for (const warning of report.warnings) invocation.warn(`quorate: warning: ${warning}`);
      invocation.print(lines.join('\n'));
    }
    return exitCode;
  });
}

export function formatTreeSummary({ znodes, zxid, writtenAt }: TreeSummary): string {
  return `${znodes.toLocaleString('en')} znodes at zxid ${zxid}${writtenAt === undefined ? '' : ` (${writtenAt})`}`;
}

/** Tells the operator what remains to be done after one data directory has been seeded. */
export function formatNextStep({ id }: SeedReport): string {
  return `The new ensemble forms once a majority of its voters hold the data with id ${id} and are running.`;
}
