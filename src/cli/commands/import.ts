import { resolve } from 'node:path';
import type { Command } from 'commander';
import { resolveSeedTarget } from '../../data-tools/data-location.ts';
import type { ProgressOptions } from '../../data-tools/progress-tracker.ts';
import { importZooKeeper } from '../../data-tools/zookeeper-import/import-zookeeper.ts';
import {
  addSeedTargetOptions,
  formatNextStep,
  formatTreeSummary,
  runDataCommand,
  SERVER_ARGUMENT_DESCRIPTION,
  type DataCommandResult,
  type DataFlags,
} from '../data-command.ts';
import type { Invocation } from '../invocation.ts';

interface ImportFlags extends DataFlags {
  readonly from?: string;
  readonly fromLog?: string;
  readonly snapshotOnly?: boolean;
  readonly ignoreDigest?: boolean;
}

/** Adds `quorate import`. */
export function addImportCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('import')
    .argument('<server>', SERVER_ARGUMENT_DESCRIPTION)
    .option('--from <directory>', "ZooKeeper's dataDir (default: the server's own)")
    .option('--from-log <directory>', "ZooKeeper's dataLogDir (default: --from, or else the server's own)")
    .option('--snapshot-only', 'accept a snapshot without a transaction log, which loses any later writes')
    .option('--ignore-digest', "accept a tree that does not match the digest in ZooKeeper's transaction log");
  addSeedTargetOptions(command).action((server: string, flags: ImportFlags) =>
    runDataCommand(invocation, flags, (progressOptions) => runImport(server, flags, progressOptions)),
  );
}

async function runImport(
  server: string,
  flags: ImportFlags,
  progressOptions: ProgressOptions,
): Promise<DataCommandResult> {
  const { from, fromLog, snapshotOnly, ignoreDigest } = flags;
  const target = await resolveSeedTarget(server, flags);
  const source = {
    dataDir: resolve(from ?? target.dataDir),
    logDir: fromLog ?? (from === undefined ? target.logDir : undefined),
  };
  const report = await importZooKeeper(source, target, { ...progressOptions, snapshotOnly, ignoreDigest });
  return { report, lines: [`Imported ${formatTreeSummary(report)} into ${target.dataDir}.`, formatNextStep(report)] };
}
