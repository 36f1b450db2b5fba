// A worker acquires a lock in a loop. Each time, it appends a row to a ledger with a write guarded by the lock.
import { setTimeout as delay } from 'node:timers/promises';
import { connect, OutcomeUnknownError, type Hold } from 'quorate';
import { configCentre, lock } from 'quorate/recipes';
import { z } from 'zod';

export const WORKER_CONFIG = { schema: z.object({ workMs: z.number().int().positive() }), defaults: { workMs: 40 } };

export type WrittenRow = { row: string; path: string };

/** One period in which a worker held the lock. */
export interface HoldRecord {
  worker: string;
  token: bigint;
  workMs: number;
  startMs: number;
  endMs: number;
  written: WrittenRow | undefined;
}

/** Resolves with a function that stops the worker. */
export async function startWorker(name: string, hosts: string, onHold: (record: HoldRecord) => void) {
  const client = await connect(hosts);
  const config = await configCentre(client, '/config/worker', WORKER_CONFIG);
  let isStopping = false;

  async function appendRow(held: Hold): Promise<void> {
    const { workMs } = config.value;
    const startMs = performance.now();
    const row = `${name} with token ${held.token}`;
    let written: WrittenRow | undefined;
    try {
      written = { row, path: await client.create('/ledger/row-', row, { sequential: true, guard: held }) };
    } catch (error) {
      // The server died before it responded, so the write was not acknowledged and may or may not have committed.
      if (!(error instanceof OutcomeUnknownError)) throw error;
    }
    await delay(workMs);
    onHold({ worker: name, token: held.token, workMs, startMs, endMs: performance.now(), written });
  }

  const workLoop = (async () => {
    while (!isStopping) await lock(client, '/locks/ledger').run(appendRow);
  })();

  return async function stopWorker(): Promise<void> {
    isStopping = true;
    await workLoop;
    await client.close();
  };
}
