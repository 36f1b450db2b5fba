import { NetworkError } from '../../src/model/error-base.ts';
import { waitForAcknowledgements } from './acknowledgements.ts';
import type { ConnectionScope } from './connection-scope.ts';
import { createRecordId, encodeSnapshotMetadata, parseHeader, type LogHeader, type LogPosition } from './format.ts';
import { getRedisKey, KEY_SUFFIXES } from './keys.ts';
import type { RedisSettings } from './options.ts';
import type { CommandArgument, Connection } from './redis-client.ts';
import * as scripts from './scripts.ts';
import type { ServerInfo } from './server-check.ts';

const LEASE_TTL_TICKS = 4;
const WRITER_KEY_TTL_MS = 60_000;
/** About 1 MiB, so that compaction outpaces the appends that share its connection. */
const CHUNKS_PER_ROUND_TRIP = 8;

/** A replica's identity in Redis, which is the same on all of its connections. */
export class WriterIdentity {
  readonly id: string;
  #tokenCount = 0;

  constructor(id: string) {
    this.id = id;
  }

  /** Returns a token that no replica has used before. */
  createToken(): string {
    return `${this.id}.${++this.#tokenCount}`;
  }
}

/** The state of a log's keys. */
export interface LogMetadata {
  /** Undefined if there is no log, or if one of its keys is missing. */
  readonly header: LogHeader | undefined;
  /** Whether any process has used the log within `maxSessionTimeoutMs`. */
  readonly isInUse: boolean;
  /** The index of the first retained record. */
  readonly baseIndex: number;
  /** The id of the record at the requested index, or '' if the log has none there. */
  readonly recordId: string;
  /** The snapshot's metadata as JSON, or '' if there is no snapshot. */
  readonly snapshotJson: string;
}

/** As many of the records after a position as fit in one reply. */
export interface RecordPage {
  /** Each record's id, then its payload. The record that this call appended is never included. */
  readonly idsAndPayloads: readonly Buffer[];
  /** The index of the log's last record. */
  readonly lastIndex: number;
  /** The id of the record that this call appended, if any. */
  readonly appendedRecordId: string | undefined;
  /** The time with which Redis stamped that record, if it did. */
  readonly appendedAtMs: number | undefined;
}

type MetadataReply = [
  header: Buffer,
  isComplete: number,
  isInUse: number,
  baseIndex: number,
  recordId: Buffer,
  snapshotJson: Buffer,
];

/** Reads and writes a log's keys through one connection, with atomic Lua scripts. */
export class LogStore {
  /** The result of the server check whose `requiredAcks` is in effect. */
  server: ServerInfo;
  readonly #scope: ConnectionScope;
  readonly #connection: Connection;
  readonly #settings: RedisSettings;
  readonly #writer: WriterIdentity;
  /** The keys of each script whose source this connection has sent. */
  readonly #keysByScript = new Map<scripts.LuaScript, string[]>();
  #writeToken = '';
  #headerText = '';
  #channel = '';
  #isSyncConfirmationDue = true;

  constructor(
    scope: ConnectionScope,
    connection: Connection,
    server: ServerInfo,
    settings: RedisSettings,
    writer: WriterIdentity,
  ) {
    this.server = server;
    this.#scope = scope;
    this.#connection = connection;
    this.#settings = settings;
    this.#writer = writer;
  }

  /** The pub/sub channel for new records. Its name has the generation id, since channels ignore `db` and `keyPrefix`. */
  get channel(): string {
    return this.#channel;
  }

  /** Throws a NOPERM error if the Redis user lacks a permission that only a later write or compaction would need. */
  async checkPermissions(): Promise<void> {
    const channel = getRedisKey(this.#settings, 'wake:');
    const deniedNames = (await this.#runScript(scripts.LIST_DENIED_COMMANDS, [channel])) as Buffer[];
    if (deniedNames.length === 0) return;
    throw new Error(
      `NOPERM The user may not run these commands on the log's keys or channel: ${deniedNames.join(', ')}`,
    );
  }

  /** Also reads the id of the record at `index`. Later appends and header updates fail if the header has changed. */
  async readMetadata(index: number): Promise<LogMetadata> {
    this.#writeToken = this.#writer.createToken();
    const reply = await this.#runScript(scripts.READ_METADATA, [index, this.#writeToken, WRITER_KEY_TTL_MS]);
    const [headerBytes, isComplete, isInUse, baseIndex, recordId, snapshotJson] = reply as MetadataReply;
    const headerText = (this.#headerText = headerBytes.toString());
    const header = headerText === '' ? undefined : parseHeader(headerText);
    this.#channel = getRedisKey(this.#settings, `wake:${header?.era ?? ''}`);
    return {
      header: isComplete === 1 ? header : undefined,
      isInUse: isInUse === 1,
      baseIndex,
      recordId: recordId.toString(),
      snapshotJson: snapshotJson.toString(),
    };
  }

  /** Replaces the keys with an empty log. Returns false if the header has changed since `readMetadata`. */
  createLog(header: LogHeader): Promise<boolean> {
    return this.#compareAndSetHeader(header, true, [header.id, '']);
  }

  /** Replaces the header, and appends `payload` if given. Returns false if the header has changed since `readMetadata`. */
  updateHeader(header: LogHeader, payload?: Buffer): Promise<boolean> {
    const record = payload === undefined ? [] : [createRecordId(payload, this.#writer.createToken()), payload];
    return this.#compareAndSetHeader(header, false, record);
  }

  async readClockSeconds(): Promise<number> {
    return Number((await this.#scope.sendCommand(() => this.#connection.time()))[0]);
  }

  /** Appends `payload` if given, and reads the records after `position`. No crash or failover loses the returned records. */
  async appendAndRead(position: LogPosition, payload: Buffer | undefined): Promise<RecordPage> {
    const { requiredAcks, confirmsSync } = this.server;
    const args: CommandArgument[] = [this.#headerText, position.index, position.recordId];
    // WAIT and WAITAOF cover only what precedes this connection's last write, so a read that needs them writes a token.
    const isWrite = payload !== undefined || requiredAcks > 0 || confirmsSync === 'always';
    const nextToken = isWrite ? this.#writer.createToken() : this.#writeToken;
    if (nextToken !== this.#writeToken) args.push(this.#writeToken, nextToken, WRITER_KEY_TTL_MS);
    const appendedRecordId = payload && createRecordId(payload, nextToken);
    if (appendedRecordId !== undefined) args.push(this.#channel, appendedRecordId, payload as Buffer);
    const waitsForSync = confirmsSync === 'always' || (confirmsSync === 'periodically' && this.#isSyncConfirmationDue);
    this.#isSyncConfirmationDue = false;
    const waitForAcks =
      requiredAcks > 0 || waitsForSync
        ? () => waitForAcknowledgements(this.#scope, this.#connection, this.#settings, requiredAcks, waitsForSync)
        : undefined;
    const reply = await this.#runScript(scripts.APPEND_AND_READ, args, waitForAcks);
    if (!Array.isArray(reply)) throw new NetworkError(String(reply));
    const [lastIndex, idsAndPayloads, timeMs] = reply as [number, Buffer[], number];
    // The script keeps the old token if it appended directly after `position`.
    if (appendedRecordId === undefined || lastIndex > position.index + 1) this.#writeToken = nextToken;
    return { idsAndPayloads, lastIndex, appendedRecordId, appendedAtMs: timeMs === 0 ? undefined : timeMs };
  }

  /** Renews this replica's keys, and returns whether it holds the leader lease. */
  async renewLease(): Promise<boolean> {
    const { tickMs, maxSessionTimeoutMs } = this.#settings;
    const args = [this.#writer.id, LEASE_TTL_TICKS * tickMs, maxSessionTimeoutMs, WRITER_KEY_TTL_MS];
    this.#isSyncConfirmationDue = true;
    return (await this.#runScript(scripts.RENEW_LEASE, args)) === 1;
  }

  async releaseLease(): Promise<void> {
    await this.#runScript(scripts.RELEASE_LEASE, [this.#writer.id, this.#channel]);
  }

  /** Uploads a snapshot, and trims the log. Returns false if another replica has taken the lease. */
  async saveSnapshot(position: LogPosition, zxid: bigint, chunks: Iterable<Uint8Array>): Promise<boolean> {
    const uploadId = this.#writer.createToken();
    let chunkCount = 0;
    const stagingReplies: Promise<unknown>[] = [];
    const waitUntilStaged = async (): Promise<boolean> => !(await Promise.all(stagingReplies.splice(0))).includes(0);
    for (const chunk of chunks) {
      const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
      stagingReplies.push(this.#runScript(scripts.STAGE_CHUNK, [this.#writer.id, uploadId, chunkCount++, bytes]));
      if (stagingReplies.length === CHUNKS_PER_ROUND_TRIP && !(await waitUntilStaged())) return false;
    }
    if (!(await waitUntilStaged())) return false;
    const snapshotJson = encodeSnapshotMetadata({ position, zxid, chunkCount });
    const args = [uploadId, position.index, position.recordId, chunkCount, snapshotJson];
    return (await this.#runScript(scripts.COMMIT_SNAPSHOT, args)) === 1;
  }

  async readChunk(snapshotJson: string, chunkIndex: number): Promise<Buffer> {
    const [chunk] = (await this.#runScript(scripts.READ_CHUNK, [snapshotJson, chunkIndex])) as Buffer[];
    if (chunk === undefined) throw new NetworkError('The snapshot in Redis was replaced while it was being read');
    return chunk;
  }

  async #compareAndSetHeader(header: LogHeader, isNewLog: boolean, record: CommandArgument[]): Promise<boolean> {
    const args = [this.#headerText, JSON.stringify(header), header.maxSessionTimeoutMs, isNewLog ? 1 : 0, ...record];
    return (await this.#runScript(scripts.UPDATE_HEADER, args)) === 1;
  }

  /**
   * Uses EVALSHA, and falls back to EVAL on a script's first use or after a NOSCRIPT error. The commands of
   * `waitForAcks` follow the script in the same round trip.
   */
  #runScript(script: scripts.LuaScript, args: CommandArgument[], waitForAcks?: () => Promise<void>): Promise<unknown> {
    const keys = this.#keysByScript.get(script);
    const sendSource = (): Promise<unknown> => this.#evalScript(script, args);
    if (keys === undefined) return this.#sendPipelined(sendSource, waitForAcks);
    const sendSha = (): Promise<unknown> =>
      this.#scope.sendCommand(() => this.#connection.evalshaBuffer(script.sha, keys.length, ...keys, ...args));
    return this.#sendPipelined(sendSha, waitForAcks).catch((error: unknown) => {
      if (!(error instanceof Error && error.message.startsWith('NOSCRIPT'))) throw error;
      return this.#sendPipelined(sendSource, waitForAcks);
    });
  }

  #sendPipelined(send: () => Promise<unknown>, waitForAcks: (() => Promise<void>) | undefined): Promise<unknown> {
    if (waitForAcks === undefined) return send();
    const { stream } = this.#connection;
    stream?.cork();
    const replies = Promise.all([send(), waitForAcks()]);
    stream?.uncork();
    return replies.then(([reply]) => reply);
  }

  #evalScript(script: scripts.LuaScript, args: CommandArgument[]): Promise<unknown> {
    const keys = script.keyVariables.map((variable) => {
      const key = getRedisKey(this.#settings, KEY_SUFFIXES[variable]);
      return variable === 'writerKey' ? `${key}:${this.#writer.id}` : key;
    });
    this.#keysByScript.set(script, keys);
    return this.#scope.sendCommand(() => this.#connection.evalBuffer(script.source, keys.length, ...keys, ...args));
  }
}
