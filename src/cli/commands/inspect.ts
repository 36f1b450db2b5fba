import type { Command } from 'commander';
import { inspectData, type InspectionReport } from '../../data-tools/inspect.ts';
import { addDirectoryOptions, runDataCommand, type DataFlags } from '../data-command.ts';
import { ExitCode } from '../exit-codes.ts';
import type { Invocation } from '../invocation.ts';

const EXIT_CODE_BY_VERDICT: Record<InspectionReport['verdict'], number> = {
  intact: ExitCode.OK,
  damaged: 8,
  unusable: 9,
};

/** Adds `quorate inspect`. */
export function addInspectCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('inspect')
    .argument('<path>', 'a zoo.cfg, a data directory or a backup file')
    .addHelpText('after', '\nExit codes: 0 intact, 1 could not be inspected, 8 damaged but usable, 9 unusable.');
  addDirectoryOptions(command).action((path: string, flags: DataFlags) =>
    runDataCommand(invocation, flags, async (progressOptions) => {
      const report = await inspectData(path, { ...flags, ...progressOptions });
      return { report, lines: formatReport(report), exitCode: EXIT_CODE_BY_VERDICT[report.verdict] };
    }),
  );
}

/** Formats each field as a `name value` line, and an array field as one line per item. */
function formatReport(report: InspectionReport): string[] {
  const members = report.members?.map(({ id, address, role }) => [id, address, role].filter(String).join(' '));
  const fields = { ...report, members, warnings: undefined };
  return Object.entries<string | number | readonly string[] | undefined>(fields).flatMap(([name, value = []]) =>
    [value].flat().map((item) => `${name.padEnd(12)} ${item}`),
  );
}
