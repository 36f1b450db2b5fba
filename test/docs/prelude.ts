// The names that code blocks in the docs may use without declaring them. A fragment may use this file's exports, and any block its globals.
import type { Client, MembersById, Operation, Replica, ReplicationAdapter } from 'quorate';
import type { Transport } from 'quorate/adapters/zab';
import type { Slot } from 'quorate/recipes';
import type { ZodType } from 'zod';

export * from 'quorate';
export * from 'quorate/adapters/memory';
export * from 'quorate/adapters/redis';
export * from 'quorate/adapters/zab';
export * from 'quorate/recipes';
export * from 'quorate/server';
export * from 'quorate/testing';
export { default as assert } from 'node:assert/strict';
export { readFileSync } from 'node:fs';
export { hostname } from 'node:os';
export { test } from 'node:test';
export { Cluster, Redis } from 'ioredis';
export { z } from 'zod';
export { sqlite } from '../../docs/examples/sqlite-adapter.ts';

export declare const client: Client;
export declare const replica: Replica;

/** The reader's own settings and functions. */
declare global {
  const dataDir: string;
  const members: MembersById;
  const secret: string;
  const credentials: { key: string; cert: string; ca: string };
  const otherCredentials: typeof credentials;
  const sentinels: { host: string; port: number }[];
  const nodes: typeof sentinels;
  const defaults: { rate: number };
  const schema: ZodType<typeof defaults, typeof defaults>;
  const row: string;
  const query: string;
  const transfer: Operation[];

  function compute(): Promise<void>;
  function consume(shard: number, signal: AbortSignal): Promise<void>;
  function exportReport(signal: AbortSignal): Promise<void>;
  function indexNextBatch(options: { fence: bigint; signal: AbortSignal }): Promise<void>;
  function search(query: string, signal: AbortSignal): Promise<string[]>;
  function send(email: unknown, options: { signal: AbortSignal }): Promise<void>;
  function sendReport(slot: Slot): Promise<void>;
  function newTable(): Promise<string>;
  function myAdapter(table: string): ReplicationAdapter;
  function myTransport(): Transport;
  function nextAddress(): string;

  // eslint-disable-next-line @typescript-eslint/no-namespace -- the only way to add to process.env
  namespace NodeJS {
    interface ProcessEnv {
      BILLING_PASSWORD: string;
      SUPER_PASSWORD: string;
    }
  }
}
