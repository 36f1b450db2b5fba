import { stat } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import type { Disk } from '../../runtime/disk.ts';
import { nodeDisk } from '../../runtime/node/disk.ts';
import { DurationHistogram, type DurationStats } from './duration-stats.ts';
import type { Installation } from './server-state.ts';
import type { ServerConfig } from '../config/zoo-cfg.ts';

/** Wraps `nodeDisk` to record the duration of each synced log write. Commits do not wait for other files. */
export function createTimedDisk(fsyncs: DurationStats): Disk {
  return {
    ...nodeDisk,
    async open(path, mode) {
      const file = await nodeDisk.open(path, mode);
      if (!basename(path).startsWith('log-')) return file;
      return {
        read: (offset, length) => file.read(offset, length),
        truncate: (length) => file.truncate(length),
        close: () => file.close(),
        async write(offset, buffers) {
          const startMs = performance.now();
          await file.write(offset, buffers);
          fsyncs.record(performance.now() - startMs);
        },
      };
    },
  };
}

async function getDirectorySize(directory: string): Promise<number> {
  let bytes = 0;
  // Sequential, because log writes share the thread pool. A file may be purged concurrently.
  for (const name of await nodeDisk.list(directory)) {
    bytes += (await stat(join(directory, name)).catch(() => undefined))?.size ?? 0;
  }
  return bytes;
}

/** Returns the configuration and directory sizes that monitoring reports. */
export function describeInstallation(config: ServerConfig): Installation {
  const dataDir = resolve(config.dataDir, 'quorate');
  const logDir = resolve(config.logDir ?? config.dataDir, 'quorate');
  const { tickMs } = config;
  return {
    dataDir,
    logDir,
    tickMs,
    initLimit: Math.ceil(config.syncTimeoutMs / tickMs),
    syncLimit: Math.ceil(config.silenceTimeoutMs / tickMs),
    minSessionTimeoutMs: config.replica.minSessionTimeoutMs,
    maxSessionTimeoutMs: config.replica.maxSessionTimeoutMs,
    fsyncs: new DurationHistogram(),
    async getDirectorySizes() {
      const data = await getDirectorySize(dataDir);
      return { data, log: logDir === dataDir ? data : await getDirectorySize(logDir) };
    },
  };
}
