// A Fastify API with live feature flags and service discovery. It needs `npm install fastify zod`.
//
//   npx quorate dev
//   PORT=3001 node api-service.ts
//   PORT=3002 node api-service.ts
//   echo '{ "greeting": "Ahoy" }' | npx quorate config publish /config/api - --format json
//   curl localhost:3001/relay
import Fastify from 'fastify';
import { connect } from 'quorate';
import { configCentre, service } from 'quorate/recipes';
import { z } from 'zod';

const { QUORATE_SERVER = '127.0.0.1:2181', HOST = '127.0.0.1', PORT = '3000' } = process.env;

const app = Fastify({ logger: true });
const client = await connect(QUORATE_SERVER, { logger: app.log });
const flags = await configCentre(client, '/config/api', {
  schema: z.object({ greeting: z.string().min(1) }),
  defaults: { greeting: 'Hello' },
});
const api = service(client, '/services/api');

// Reading a flag and picking an instance need no round trip, and keep working while the servers are down.
app.get('/greeting', () => ({ greeting: flags.value.greeting, release: flags.release }));
app.get('/relay', async () => {
  const { address, port } = await api.pick({ timeoutMs: 2000 });
  const response = await fetch(`http://${address}:${port}/greeting`, { signal: AbortSignal.timeout(5000) });
  return { port, response: await response.json() };
});

const url = new URL(await app.listen({ host: HOST, port: Number(PORT) }));
await api.register({ address: url.hostname, port: Number(url.port) });

async function shutDown(): Promise<void> {
  await api.close(); // Deregister first, so that other instances stop sending requests here.
  await app.close();
  await client.close();
}
process.once('SIGINT', shutDown).once('SIGTERM', shutDown);
app.log.info('ready');
