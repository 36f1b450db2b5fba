// One worker of a fleet. On a schedule, one worker enqueues an invoice for each customer, and all workers send them.
// Start several, and stop or kill any of them.
//
//   npx quorate dev
//   node worker-fleet.ts
import { connect } from 'quorate';
import { queue, singleton } from 'quorate/recipes';

const { QUORATE_SERVER = '127.0.0.1:2181', CRON = '*/5 * * * * *' } = process.env;
const CUSTOMERS = ['north', 'south', 'east', 'west'];

await using client = await connect(QUORATE_SERVER);
await using invoices = queue<{ customer: string; dueMs: number }>(client, '/queues/invoices');
const billing = singleton(client, '/jobs/billing', { cron: CRON });

// Delivery is at least once, so a real handler passes `key` to the mail service as an idempotency key.
await invoices.consume(({ customer, dueMs }, { key }) => console.log(`sent ${customer} ${dueMs} as ${key}`), {
  concurrency: 4,
});

const stopScheduling = () => billing.close();
process.once('SIGINT', stopScheduling).once('SIGTERM', stopScheduling);
console.log('ready');

await billing.run(async ({ scheduledAtMs: dueMs }) => {
  await Promise.all(CUSTOMERS.map((customer) => invoices.put({ customer, dueMs })));
  console.log(`queued ${dueMs}`);
});
// The queue now closes, which waits for running handlers, and then the client.
