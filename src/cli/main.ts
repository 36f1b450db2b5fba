#!/usr/bin/env node
import { enableCompileCache } from 'node:module';

// Without a listener, SIGUSR1 opens Node's inspector to every local user, and log rotators send that signal. The shebang
// can't pass --disable-sigusr1, since that takes `env -S`, which Alpine's BusyBox lacks.
process.on('SIGUSR1', () => undefined);

/** Closes an inspector that a signal opened while Node was starting, but not one that a flag asked for. */
function closeUnrequestedInspector(): void {
  const nodeFlags = [...process.execArgv, process.env.NODE_OPTIONS].join(' ');
  if (!process.features.inspector || /--inspect(?:[-_]brk|[-_]wait)?(?![-\w])/.test(nodeFlags)) return;
  const inspector = process.getBuiltinModule('node:inspector');
  if (inspector.url() !== undefined) inspector.close();
}

closeUnrequestedInspector();
// One signal makes Node open the inspector twice: from an interrupt, and again when the event loop next polls.
await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
closeUnrequestedInspector();

enableCompileCache();
// Imported dynamically, because static imports are compiled before the cache is enabled.
const { runQuorate } = await import('./program.ts');
// Another thread relays the signal, so one from just before the listener may have taken effect only now.
closeUnrequestedInspector();

const exitCode = await runQuorate(process.argv.slice(2), process);
// Keeps an exit code that a command has set directly.
process.exitCode ??= exitCode;
