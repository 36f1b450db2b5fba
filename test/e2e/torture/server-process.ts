// One server. It connects to each peer at the address in `routes`, and reports its status and RSS to its parent.
import { pino } from 'pino';
import { startReplica } from 'quorate';
import { tcp, zab } from 'quorate/adapters/zab';
import { serve } from 'quorate/server';
import { lastValueFrom, tap } from 'rxjs';

const { port, routes, options } = JSON.parse(process.argv[2]);
const sigterm = new Promise((resolve) => process.on('SIGTERM', resolve));

const tcpTransport = tcp();
const transport = {
  ...tcpTransport,
  dial: (address, ...rest) => tcpTransport.dial(routes[address] ?? address, ...rest),
};
const replica = await startReplica(zab({ ...options, transport }), { logger: pino(pino.destination({ sync: true })) });
const server = await serve(replica, { port });
process.on('message', () => process.send({ rssBytes: process.memoryUsage.rss() }));

await Promise.race([sigterm, lastValueFrom(replica.status$.pipe(tap((status) => process.send({ status }))))]);
await server.close();
await replica.close();
// No process.exit: a closed server must leave no handle that keeps the process alive.
process.channel.unref();
