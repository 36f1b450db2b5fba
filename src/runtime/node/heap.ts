import { totalmem } from 'node:os';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { resourceLimits } from 'node:worker_threads';

const MIB = 1024 * 1024;
/** The young generation is two semi-spaces and a large-object space of the same size. */
const SEMI_SPACES_PER_YOUNG_GENERATION = 3;

/** Returns the value in MiB of a V8 size flag. The last occurrence wins, and the command line overrides NODE_OPTIONS. */
function readSizeFlag(name: string): number | undefined {
  const flags = `${process.env.NODE_OPTIONS ?? ''} ${process.execArgv.join(' ')}`.replaceAll('_', '-');
  const value = [...flags.matchAll(new RegExp(`--${name}="?(\\d+)`, 'g'))].at(-1)?.[1];
  // V8 treats 0 as unset.
  return Number(value) || undefined;
}

/** Returns the semi-space limit in MiB before rounding, from the first setting that V8 would use. */
function getRequestedSemiSpaceMib(): number {
  const semiSpaceMib = readSizeFlag('max-semi-space-size');
  if (semiSpaceMib !== undefined) return semiSpaceMib;
  const heapMib = readSizeFlag('max-heap-size');
  // A worker thread reports its limits. The main thread does not.
  const youngMib = resourceLimits.maxYoungGenerationSizeMb;
  if (heapMib === undefined && youngMib !== undefined) return youngMib / SEMI_SPACES_PER_YOUNG_GENERATION;
  // V8's default: 1/32 of the heap size, which it takes as a quarter of the host's or container's memory.
  const memoryMib = Math.min(totalmem(), process.constrainedMemory() || Infinity) / MIB;
  return Math.min(Math.max((heapMib ?? memoryMib / 4) / 32, 2), 32);
}

/**
 * Returns the limit of the old generation, which bounds long-lived data. V8 reports only `heap_size_limit`, which also
 * includes the young generation.
 */
function readOldGenerationLimitBytes(): number {
  const heapLimitBytes = getHeapStatistics().heap_size_limit;
  // With both flags, V8 gives the young generation the difference.
  const oldSpaceMib = readSizeFlag('max-heap-size') && readSizeFlag('max-old-space-size');
  if (oldSpaceMib) return Math.min(oldSpaceMib * MIB, heapLimitBytes);
  // V8 rounds a semi-space up to a power of two.
  const semiSpaceBytes = 2 ** Math.ceil(Math.log2(getRequestedSemiSpaceMib())) * MIB;
  const oldGenerationBytes = heapLimitBytes - SEMI_SPACES_PER_YOUNG_GENERATION * semiSpaceBytes;
  // It can be negative only if V8 did not use the settings above, as when NODE_OPTIONS was changed after startup.
  return oldGenerationBytes > 0 ? oldGenerationBytes : heapLimitBytes / 3;
}

let oldGenerationLimitBytes: number | undefined;

/** Returns the old generation's limit divided by `divisor`. The default memory limits are such fractions. */
export function getHeapShareBytes(divisor: number): number {
  oldGenerationLimitBytes ??= readOldGenerationLimitBytes();
  return Math.floor(oldGenerationLimitBytes / divisor);
}

const LARGE_HEAP_BYTES = 256 * MIB;
const HEAP_POLL_INTERVAL_MS = 500;

/**
 * Makes V8 start a major collection at four times the live size of a small heap, and at twice that of a large one. By
 * default it collects a small heap about every second, which delays requests, and lets a large one quadruple. The flag
 * is process-wide, so only a dedicated server process may call this.
 */
export function tuneGarbageCollection(): void {
  setFlagsFromString('--heap-growing-percent=300');
  const timer = setInterval(() => {
    if (getHeapStatistics().used_heap_size < LARGE_HEAP_BYTES) return;
    setFlagsFromString('--heap-growing-percent=100');
    clearInterval(timer);
  }, HEAP_POLL_INTERVAL_MS).unref();
}
