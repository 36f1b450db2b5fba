// Waits for the run to exit, by any cause, then kills its remaining children and removes its directory. A child that is
// stopped by SIGSTOP cannot exit on its own. The run reports each child's pid on stdin.
import { rmSync } from 'node:fs';
import { text } from 'node:stream/consumers';

const pids = new Set();
for (const line of (await text(process.stdin)).split('\n').filter(Boolean)) {
  const [event, pid] = line.split(' ');
  if (event === 'started') pids.add(Number(pid));
  else pids.delete(Number(pid));
}
for (const pid of pids) {
  try {
    process.kill(pid, 'SIGKILL');
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}
rmSync(process.argv[2], { recursive: true, force: true, maxRetries: 10 });
