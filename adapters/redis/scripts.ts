import { createHash } from 'node:crypto';
import type { KEY_SUFFIXES } from './keys.ts';

export interface LuaScript {
  readonly keyVariables: readonly (keyof typeof KEY_SUFFIXES)[];
  readonly source: string;
  readonly sha: string;
}

/** Binds KEYS and ARGV to the named Lua variables. Scripts never inspect a payload's entries. */
function defineScript(keyVariables: LuaScript['keyVariables'], argumentVariables: string, body: string): LuaScript {
  const source = `local ${keyVariables.join(', ')} = unpack(KEYS)\nlocal ${argumentVariables} = unpack(ARGV)\nlocal call = redis.call${body}`;
  return { keyVariables, source, sha: createHash('sha1').update(source).digest('hex') };
}

/**
 * Deletes nothing. At `maxmemory` Redis rejects a script whose first write allocates, but not one that starts with a
 * deletion. Deleting a znode and compacting the log both allocate before they free memory, so they would fail for ever.
 * `getMemoryLimits` bounds the log instead.
 */
const ALLOW_AT_MAXMEMORY = "call('HDEL', metaKey, '')";

/**
 * Replaces the writer's time in a batch payload (a tag byte, then 8 bytes of milliseconds) with Redis's. ioredis-mock
 * has no `struct` library, and its clock is the writer's.
 */
const STAMP_PAYLOAD = `if struct then
    local time = call('TIME')
    timeMs = time[1] * 1000 + math.floor(time[2] / 1000)
    payload = struct.pack('>BI4I4', string.byte(payload), math.floor(timeMs / 2^32), timeMs % 2^32) .. string.sub(payload, 10)
  end`;

/** Lists the denied commands among those that a log may first use long after it opens. Redis 6 can't report them. */
export const LIST_DENIED_COMMANDS = defineScript(
  ['logKey'],
  'channel',
  `
local deniedNames = {}
if not redis.acl_check_cmd then return deniedNames end
local commands = {
  { 'time' }, { 'ping' }, { 'publish', channel, '0' }, { 'del', logKey }, { 'rename', logKey, logKey },
  { 'rpush', logKey, '0' }, { 'lrange', logKey, '0', '0' }, { 'ltrim', logKey, '0', '0' },
}
for _, command in ipairs(commands) do
  if not redis.acl_check_cmd(unpack(command)) then table.insert(deniedNames, command[1]) end
end
return deniedNames`,
);

/** Reads the log's metadata, and sets a new write token, which fences the writes of this replica's earlier connections. */
export const READ_METADATA = defineScript(
  ['metaKey', 'logKey', 'snapshotKey', 'inUseKey', 'writerKey'],
  'index, writeToken, writerTtlMs',
  `
${ALLOW_AT_MAXMEMORY}
call('SET', writerKey, writeToken, 'PX', writerTtlMs)
local baseIndex = tonumber(call('HGET', metaKey, 'base') or 0)
local isComplete = call('LLEN', logKey) > 0 and call('LLEN', snapshotKey) == tonumber(call('HGET', metaKey, 'chunks') or 0)
local recordId = tonumber(index) >= baseIndex and call('LINDEX', logKey, 2 * (index - baseIndex)) or ''
return { call('HGET', metaKey, 'header') or '', isComplete and 1 or 0, call('EXISTS', inUseKey), baseIndex, recordId, call('HGET', metaKey, 'label') or '' }`,
);

/** Compare-and-set of the header. It also resets the log if `isNewLog` is 1, and appends a record if one is given. */
export const UPDATE_HEADER = defineScript(
  ['metaKey', 'logKey', 'snapshotKey', 'stagedSnapshotKey', 'leaseKey', 'inUseKey'],
  'expectedHeader, header, inUseTtlMs, isNewLog, recordId, payload',
  `
if (call('HGET', metaKey, 'header') or '') ~= expectedHeader then return 0 end
if isNewLog == '0' and call('LLEN', logKey) == 0 then return 0 end
${ALLOW_AT_MAXMEMORY}
call('SET', inUseKey, 1, 'PX', inUseTtlMs)
if isNewLog == '1' then
  call('DEL', metaKey, logKey, snapshotKey, stagedSnapshotKey, leaseKey)
  call('HSET', metaKey, 'base', 0)
end
call('HSET', metaKey, 'header', header)
if recordId then call('RPUSH', logKey, recordId, payload) end
return 1`,
);

/**
 * Verifies that the log contains the caller's last record, and appends a record if one is given. Returns the log's last
 * index, a page of the records that the caller lacks and the appended record's time or 0, or else an error message.
 *
 * A write must present the caller's current write token and replaces it, so no write is applied twice. A record that is
 * appended directly after the caller's last one leaves the token unchanged, which saves a disk write: a duplicate of it
 * finds its own id at that index. A replica that is the only subscriber is not notified of its own record.
 */
export const APPEND_AND_READ = defineScript(
  ['metaKey', 'logKey', 'writerKey'],
  'expectedHeader, index, expectedRecordId, writeToken, nextWriteToken, writerTtlMs, channel, recordId, payload',
  `
local fields = call('HMGET', metaKey, 'header', 'base')
if fields[1] ~= expectedHeader then return 'The log in Redis was deleted, or has started a new generation' end
local offset = 2 * (index - fields[2])
if offset < 0 then return 'The log in Redis was compacted past the position of this replica' end
if call('LINDEX', logKey, offset) ~= expectedRecordId then return 'The log in Redis was rolled back' end
if writeToken then
  local nextRecordId = call('LINDEX', logKey, offset + 2) or ''
  if call('GET', writerKey) ~= writeToken or nextRecordId == recordId then return 'Redis rejected a stale or duplicate write' end
  ${ALLOW_AT_MAXMEMORY}
  if nextRecordId ~= '' or not recordId then call('SET', writerKey, nextWriteToken, 'PX', writerTtlMs) end
end
local timeMs = 0
if recordId then
  ${STAMP_PAYLOAD}
end
local listLength = recordId and call('RPUSH', logKey, recordId, payload) or call('LLEN', logKey)
local lastIndex = fields[2] + listLength / 2 - 1
if recordId then
  if redis.pcall('PUBSUB', 'NUMSUB', channel)[2] ~= 1 then call('PUBLISH', channel, lastIndex) end
  listLength = listLength - 2
end
local endOffset, pageBytes = offset + 2, 0
while endOffset < listLength and endOffset < offset + 512 and pageBytes < 1048576 do
  pageBytes = pageBytes + string.match(call('LINDEX', logKey, endOffset), '^%d+')
  endOffset = endOffset + 2
end
return { lastIndex, endOffset > offset + 2 and call('LRANGE', logKey, offset + 2, endOffset - 1) or {}, timeMs }`,
);

/** Renews a replica's keys, and acquires or renews the leader lease unless another replica holds it. */
export const RENEW_LEASE = defineScript(
  ['metaKey', 'leaseKey', 'inUseKey', 'writerKey'],
  'replicaId, leaseTtlMs, inUseTtlMs, writerTtlMs',
  `
${ALLOW_AT_MAXMEMORY}
call('SET', inUseKey, 1, 'PX', inUseTtlMs)
call('PEXPIRE', writerKey, writerTtlMs)
if (call('GET', leaseKey) or replicaId) ~= replicaId then return 0 end
call('SET', leaseKey, replicaId, 'PX', leaseTtlMs)
return 1`,
);

/** Releases the leader lease, and notifies the other replicas by publishing 0 in place of a record index. */
export const RELEASE_LEASE = defineScript(
  ['leaseKey'],
  'replicaId, channel',
  `
if call('GET', leaseKey) ~= replicaId then return 0 end
call('DEL', leaseKey)
return call('PUBLISH', channel, 0)`,
);

/** Appends a chunk to the staged snapshot. Only the lease holder can start an upload, which aborts any other. */
export const STAGE_CHUNK = defineScript(
  ['metaKey', 'stagedSnapshotKey', 'leaseKey'],
  'replicaId, uploadId, chunkIndex, chunk',
  `
${ALLOW_AT_MAXMEMORY}
if chunkIndex == '0' and call('GET', leaseKey) == replicaId then
  call('HSET', metaKey, 'drafter', uploadId)
  call('DEL', stagedSnapshotKey)
end
if call('HGET', metaKey, 'drafter') ~= uploadId or call('LLEN', stagedSnapshotKey) ~= tonumber(chunkIndex) then return 0 end
return call('RPUSH', stagedSnapshotKey, chunk)`,
);

/**
 * Replaces the snapshot with the staged one, if that is complete, newer, and at a record that the log contains. Trims
 * only the records before the previous snapshot, so that a slightly lagging replica doesn't need to load a snapshot.
 */
export const COMMIT_SNAPSHOT = defineScript(
  ['metaKey', 'logKey', 'snapshotKey', 'stagedSnapshotKey'],
  'uploadId, index, recordId, chunkCount, snapshotJson',
  `
if call('HGET', metaKey, 'drafter') ~= uploadId or call('LLEN', stagedSnapshotKey) ~= tonumber(chunkCount) then return 0 end
local baseIndex, previousIndex = call('HGET', metaKey, 'base'), call('HGET', metaKey, 'index') or '0'
if tonumber(index) <= tonumber(previousIndex) or call('LINDEX', logKey, 2 * (index - baseIndex)) ~= recordId then
  return call('DEL', stagedSnapshotKey)
end
call('RENAME', stagedSnapshotKey, snapshotKey)
call('LTRIM', logKey, 2 * (previousIndex - baseIndex), -1)
call('HSET', metaKey, 'base', previousIndex, 'index', index, 'chunks', chunkCount, 'label', snapshotJson)
return 1`,
);

/** Returns a list of one chunk, or an empty list if the snapshot has been replaced. */
export const READ_CHUNK = defineScript(
  ['metaKey', 'snapshotKey'],
  'snapshotJson, chunkIndex',
  `
if call('HGET', metaKey, 'label') ~= snapshotJson then return {} end
return call('LRANGE', snapshotKey, chunkIndex, chunkIndex)`,
);
