// Loaded into a server with --import. On SIGUSR2 it forces a garbage collection and prints the live heap size.
export function measureLiveMib() {
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return (heapUsed + external) / 2 ** 20;
}

process.on('SIGUSR2', () => console.log(`live MiB: ${measureLiveMib()}`));
