import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { BadArgumentsError } from '../model/error-base.ts';
import { loadZooCfg } from '../server/config/zoo-cfg.ts';

/** Where one server stores its data. */
export interface DataLocation {
  readonly dataDir: string;
  readonly logDir?: string | undefined;
  /** The server's maximum session timeout. Known only from a zoo.cfg. */
  readonly maxSessionTimeoutMs?: number | undefined;
}

/** A location to seed, and the server that will run on it. */
export interface SeedTarget extends DataLocation {
  readonly id: number;
  /** The server's tree size limit, if configured. */
  readonly maxTreeBytes?: number | undefined;
}

/** The settings that replace a zoo.cfg when a data directory is specified directly. */
export interface DirectoryOptions {
  readonly id?: number | undefined;
  readonly logDir?: string | undefined;
}

/** Whether `path` exists and is not a directory. */
export async function isFile(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isDirectory() === false;
}

async function readTargetFromConfig(configPath: string, { id, logDir }: DirectoryOptions): Promise<SeedTarget> {
  if (id !== undefined || logDir !== undefined) {
    throw new BadArgumentsError(
      `--id and --log-dir apply only to a data directory. ${configPath} already determines both.`,
    );
  }
  const config = await loadZooCfg(configPath);
  const { maxTreeBytes, maxSessionTimeoutMs } = config.replica;
  return { id: config.id ?? 1, dataDir: config.dataDir, logDir: config.logDir, maxTreeBytes, maxSessionTimeoutMs };
}

/** Resolves `path`, which is a zoo.cfg or a data directory. */
export async function resolveDataLocation(path: string, options: DirectoryOptions): Promise<DataLocation> {
  return (await isFile(path))
    ? readTargetFromConfig(path, options)
    : { dataDir: resolve(path), logDir: options.logDir };
}

/** Resolves `path`, which is a zoo.cfg or a data directory that need not exist yet. */
export async function resolveSeedTarget(path: string, options: DirectoryOptions): Promise<SeedTarget> {
  if (await isFile(path)) return readTargetFromConfig(path, options);
  if (options.id !== undefined) return { id: options.id, dataDir: resolve(path), logDir: options.logDir };
  throw new BadArgumentsError(
    `${path} is not a configuration file. If it is a data directory, add --id with the server id ` +
      '(1 for a standalone server).',
  );
}
