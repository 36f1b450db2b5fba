import { once } from 'node:events';
import { connect } from 'quorate';
import { expect, test } from 'vitest';
import { encodeBool, encodeBuffer, encodeCreateBody, encodeHandshake, startServer, Opcode } from '../raw-client.ts';

const ALL_COMMANDS = { fourLetterWords: ['*'] };
const NOT_SERVING = 'This ZooKeeper instance is not currently serving requests\n';
const parseMntr = (text) => Object.fromEntries(text.split('\n').map((line) => line.split('\t')));

/** Starts a server with one session, which owns the ephemeral /e and watches it. */
async function startServerWithSession() {
  const server = await startServer(ALL_COMMANDS);
  const client = await server.openSession();
  await client.call(Opcode.create, encodeCreateBody('/e', 'data', 1));
  await client.call(Opcode.getData, encodeBuffer('/e'), encodeBool(true));
  return {
    ...server,
    client,
    sid: `0x${client.session.toString(16)}`,
    clientAddress: `/127.0.0.1:${client.socket.localPort}`,
  };
}

test('srvr, ruok and envi are enabled by default, and a whitelist disables every unlisted command but srvr', async () => {
  const defaultServer = await startServer();
  expect(await defaultServer.sendCommand('ruok')).toBe('imok');
  expect(await defaultServer.sendCommand('envi\n')).toMatch(
    /^Environment:\nzookeeper\.version=3\.9\.0-.*\n([\w.]+=.*\n)+$/,
  );
  expect(await defaultServer.sendCommand('dump')).toBe('dump is not executed because it is not in the whitelist.\n');
  expect(await defaultServer.sendCommand('abcd')).toContain('abcd is not a command');
  const { sendCommand } = await startServer({ fourLetterWords: ['isro'] });
  expect(await sendCommand('ruok')).toBe('ruok is not executed because it is not in the whitelist.\n');
  expect(await sendCommand('isro')).toBe('rw');
  expect(await sendCommand('srvr')).toContain('Mode: standalone');
});

test("srvr, stat and cons use ZooKeeper's format", async () => {
  const { sendCommand, sid, clientAddress } = await startServerWithSession();
  const version = 'Zookeeper version: 3\\.9\\.0-\\S+, built on .*\n';
  const fields =
    'Latency min/avg/max: \\d+/[\\d.]+/\\d+\nReceived: 3\nSent: 3\nConnections: \\d\nOutstanding: 0\n' +
    'Zxid: 0x1000000\\w\\w\nMode: standalone\nNode count: 5\n';
  const line = ` ${clientAddress}\\[1\\]\\(queued=0,recved=3,sent=3`;
  const commandConnections = '( /127.0.0.1:\\d+\\[0\\]\\(queued=0,recved=0,sent=0\\)\n)+';
  expect(await sendCommand('srvr')).toMatch(new RegExp(`^${version}${fields}$`));
  expect(await sendCommand('stat')).toMatch(
    new RegExp(`^${version}Clients:\n${line}\\)\n${commandConnections}\n${fields}$`),
  );
  const details = `sid=${sid},lop=GETD,est=\\d{13},to=30000,lcxid=0x2,lzxid=0x1\\w{8},lresp=\\d+,llat=\\d+`;
  expect(await sendCommand('cons')).toMatch(
    new RegExp(`^${line},${details},minlat=\\d+,avglat=\\d+,maxlat=\\d+\\)\n${commandConnections}\n$`),
  );
});

test("srst resets the server's statistics, and crst each connection's", async () => {
  const { sendCommand } = await startServerWithSession();
  expect(await sendCommand('srst')).toBe('Server stats reset.\n');
  expect(await sendCommand('stat')).toMatch(/recved=3,sent=3.*max: 0\/0\.0000\/0\nReceived: 0\nSent: 0\n/s);
  expect(await sendCommand('crst')).toBe('Connection stats reset.\n');
  expect(await sendCommand('cons')).toContain('[1](queued=0,recved=0,sent=0,sid=');
});

test('mntr prints tab-separated names and values', async () => {
  const text = await (await startServerWithSession()).sendCommand('mntr');
  expect(text).toMatch(/^zk_version\t3\.9\.0-.*\nzk_server_state\tstandalone\n(zk_\w+\t[\d.]+\n)+$/);
  expect(parseMntr(text)).toMatchObject({
    zk_packets_received: '3',
    zk_outstanding_requests: '0',
    zk_znode_count: '5',
    zk_watch_count: '1',
    zk_ephemerals_count: '1',
    zk_global_sessions: '1',
  });
});

test('dump lists sessions, ephemerals and connections', async () => {
  const { sendCommand, sid, clientAddress } = await startServerWithSession();
  expect(await sendCommand('dump')).toContain(
    `SessionTracker dump:\nGlobal Sessions(1):\n${sid}\t30000ms\n` +
      `ephemeral nodes dump:\nSessions with Ephemerals (1):\n${sid}:\n\t/e\n` +
      `Connections dump:\nConnections Sets (1)/(2):\n\tip: ${clientAddress} sessionId: ${sid}\n`,
  );
});

test('wchs counts the watches, wchc lists them by session, and wchp by path', async () => {
  const { sendCommand, openSession, sid } = await startServerWithSession();
  const other = await openSession();
  const otherSid = `0x${other.session.toString(16)}`;
  for (const path of ['/e', '/']) await other.call(Opcode.getData, encodeBuffer(path), encodeBool(true));
  expect(await sendCommand('wchs')).toBe('2 connections watching 2 paths\nTotal watches:3\n');
  expect(await sendCommand('wchc')).toBe(`${sid}\n\t/e\n${otherSid}\n\t/e\n\t/\n\n`);
  expect(await sendCommand('wchp')).toBe(`/e\n\t${sid}\n\t${otherSid}\n/\n\t${otherSid}\n\n`);
});

test('long output applies back-pressure to a half-closed connection, while other clients are served', async () => {
  const { replica, dial, sendCommand } = await startServer(ALL_COMMANDS);
  await using client = await connect(replica);
  const path = `/${'n'.repeat(4000)}`;
  const count = 4000;
  await Promise.all(
    Array.from({ length: count }, () => client.create(path, '', { ephemeral: true, sequential: true })),
  );
  const reader = await dial();
  reader.socket.end('dump\n');
  await once(reader.socket, 'data');
  reader.socket.pause();
  // Connections are listed last, so this one appears only if the output was generated lazily.
  const lateClient = await dial(encodeHandshake());
  await lateClient.readFrame();
  expect(await sendCommand('ruok')).toBe('imok');
  reader.socket.resume();
  const lines = String(await reader.readToEnd()).split('\n');
  expect(lines.filter((line) => line.startsWith(`\t${path}`))).toHaveLength(count);
  expect(lines.at(-2)).toContain(`:${lateClient.socket.localPort} sessionId: 0x`);
});

test('an unavailable server reports that it is not serving and opens no session, but ruok still succeeds', async () => {
  const { sendCommand, dial, replica } = await startServer(ALL_COMMANDS);
  await replica.close();
  for (const command of ['srvr', 'stat', 'mntr', 'conf', 'cons', 'dump', 'dirs', 'crst', 'srst']) {
    expect(await sendCommand(command)).toBe(NOT_SERVING);
  }
  expect(await sendCommand('isro')).toBe('null');
  expect(await sendCommand('ruok')).toBe('imok');
  expect(await (await dial(encodeHandshake())).readToEnd()).toHaveLength(0);
});
