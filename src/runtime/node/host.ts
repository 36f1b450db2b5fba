import { constants, lstat, readdir, readFile, readlink, realpath } from 'node:fs/promises';
import * as os from 'node:os';
import { getHeapStatistics } from 'node:v8';

/** Returns this process's open and maximum file descriptor counts. Undefined without /proc or a free descriptor. */
export async function getFileDescriptorUsage(): Promise<{ open: number; max: number } | undefined> {
  try {
    const [open, limits] = await Promise.all([readdir('/proc/self/fd'), readFile('/proc/self/limits', 'latin1')]);
    return { open: open.length, max: Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? -1) };
  } catch {
    return undefined;
  }
}

/** Returns the pid of a process that has `file` open for writing. Linux only, and only root sees other users' processes. */
export async function findWriterPid(file: string): Promise<number | undefined> {
  const targetPath = await realpath(file);
  const listDirectory = (directory: string): Promise<string[]> => readdir(directory).catch(() => []);
  // The permission bits of a descriptor's symlink reflect its open mode.
  const isOpenForWriting = async (link: string): Promise<boolean> =>
    (await readlink(link)) === targetPath && ((await lstat(link)).mode & constants.S_IWUSR) !== 0;
  for (const pid of (await listDirectory('/proc')).map(Number).filter(Boolean)) {
    const checks = (await listDirectory(`/proc/${pid}/fd`)).map((fd) =>
      isOpenForWriting(`/proc/${pid}/fd/${fd}`).catch(() => false),
    );
    if ((await Promise.all(checks)).includes(true)) return pid;
  }
  return undefined;
}

/** Returns host and heap information, under the keys of ZooKeeper's `envi` command. */
export function getEnvironmentInfo(): Record<string, string> {
  const heap = getHeapStatistics();
  const formatMegabytes = (bytes: number): string => `${Math.round(bytes / 2 ** 20)}MB`;
  return {
    'host.name': os.hostname(),
    'node.version': process.versions.node,
    'os.name': os.type(),
    'os.arch': os.arch(),
    'os.memory.free': formatMegabytes(heap.total_heap_size - heap.used_heap_size),
    'os.memory.max': formatMegabytes(heap.heap_size_limit),
    'os.memory.total': formatMegabytes(heap.total_heap_size),
  };
}
