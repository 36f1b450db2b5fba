// The child process of client-process.test.ts. It uses the built package, and reports each step as a line of output.
import { connect } from 'quorate';
import { configCentre, lock } from 'quorate/recipes';
import { z } from 'zod';

const [role, target] = process.argv.slice(2);
const client = await connect(target, { sessionTimeoutMs: role === 'holder' ? 2000 : 30_000 });

if (role === 'holder') {
  const held = await lock(client, '/lock').acquire();
  console.log(`token ${held.token}`);
  process.kill(process.pid, 'SIGSTOP');
  console.log(`isHeld ${held.isHeld}`);
  console.log(await client.set('/', 'stale', { guard: held }).catch(({ code }) => code));
  await client.close();
} else {
  const config = await configCentre(client, '/config', { schema: z.string(), defaults: 'first' });
  config.value$.subscribe((value) => {
    console.log(value);
    if (value === 'last') client.close();
  });
}
