// One of three processes that embed a ZAB ensemble, and issue ticket numbers over HTTP.
// No number is issued twice, and any two processes continue without the third.
//
//   node embedded-ensemble.ts 1
//   node embedded-ensemble.ts 2
//   node embedded-ensemble.ts 3
//   curl -X POST localhost:3001
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect, startReplica } from 'quorate';
import { tcp, zab } from 'quorate/adapters/zab';
import { counter } from 'quorate/recipes';

const id = Number(process.argv[2]);
const {
  PEERS = '127.0.0.1:2881,127.0.0.1:2882,127.0.0.1:2883',
  DATA_DIR = `data-${id}`,
  PORT = 3000 + id,
} = process.env;
const members = Object.fromEntries(PEERS.split(',').map((address, index) => [index + 1, address]));
const transport = tcp({ secret: process.env.QUORATE_PEER_SECRET }); // Required once the peers are on other machines.

await using replica = await startReplica(zab({ id, members, transport, dataDir: DATA_DIR }));
replica.status$.subscribe((status) => console.log(status));
await using client = await connect(replica, { timeoutMs: 60_000 }); // The first start waits for all three.
const tickets = counter(client, '/tickets');

await using server = createServer((_request, response) => {
  tickets.add(1, { timeoutMs: 5000 }).then(
    (ticket) => response.end(`${ticket}\n`),
    (error) => response.writeHead(503).end(`${error.message}\n`),
  );
}).listen(Number(PORT), '127.0.0.1');
await once(server, 'listening');

const shutdownSignal = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
console.log('ready');
await shutdownSignal; // The server, the client and the replica then close, in that order.
