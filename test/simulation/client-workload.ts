import { OPEN_ACL } from '../../src/model/acl.ts';
import { addWatch, check, children, create, exists, get, multi, remove, set } from '../support/requests.ts';
import { createDigestIdentity } from './checked-connection.ts';
import { SimulatedClient } from './simulated-client.ts';

// Few paths, so that operations conflict.
const PATHS = ['/a', '/a', '/b', '/b', '/__proto__', '/a/x', '/a/y', '/b/x', '/a/x/z'];
const NO_WRITE_ACL = [{ perms: 29, scheme: 'world', id: 'anyone' }];
const ALL_PERMISSIONS_ACL = [{ perms: 31, scheme: 'world', id: 'anyone' }];
const IP_IDENTITY = { scheme: 'ip', id: '10.1.2.3' };
const X509_IDENTITY = { scheme: 'x509', id: 'CN=billing' };
const CREDENTIALS = 'ada:secret';
const CONNECTION_IDENTITIES = [
  {},
  { socketIdentities: [IP_IDENTITY] },
  { socketIdentities: [IP_IDENTITY], credentials: CREDENTIALS },
  { socketIdentities: [X509_IDENTITY], credentials: CREDENTIALS },
];
/** These restrict only READ and WRITE, so that any client can still delete the znode and the run is not blocked. */
const RESTRICTED_ACLS = [
  { scheme: 'ip', id: '10.1.0.0/16' },
  X509_IDENTITY,
  createDigestIdentity(CREDENTIALS),
  { scheme: 'auth', id: '' },
].map((grantee) => [
  { perms: 28, scheme: 'world', id: 'anyone' },
  { perms: 31, ...grantee },
]);
const TTLS_MS = [1, 40, 150];
const SESSION_TIMEOUTS_MS = [300, 600];

/** Clients that pipeline random requests, move between servers, and close or abandon their sessions. */
export class ClientWorkload {
  cluster;
  simulation;
  clients = [];
  /** The clients that stopped pinging without closing their sessions. */
  abandonedClients = [];
  #nextValue = 0;

  constructor(cluster, clientCount) {
    this.cluster = cluster;
    this.simulation = cluster.simulation;
    while (this.clients.length < clientCount) this.clients.push(this.#createClient());
  }

  /** Performs one random action on one random client. */
  runStep() {
    const { randomInt } = this.simulation;
    const index = randomInt(this.clients.length);
    const client = this.clients[index];
    if (!this.ensureConnected(client, this.cluster.servers)) return;
    const percentile = randomInt(100);
    if (percentile < 94) this.#sendBurst(client);
    else if (percentile < 97) this.#reconnect(client, this.cluster.servers);
    else if (percentile < 98) client.send({ op: 'closeSession' });
    else this.#abandonClient(index);
  }

  /** Sends a burst of requests to `server`, if any client is connected to it. */
  sendBurstTo(server) {
    const client = this.clients.find(({ connection }) => connection?.server === server && connection.state === 'open');
    if (client) this.#sendBurst(client);
  }

  /** Reconnects `client` to one of `servers` if its connection is closed or unresponsive. Returns whether it is open. */
  ensureConnected(client, servers) {
    const { connection, timeoutMs } = client;
    const isClosed = !connection || connection.state === 'closed';
    if (isClosed || this.simulation.nowMs - connection.lastReplyAtMs > timeoutMs / 2) this.#reconnect(client, servers);
    return client.isConnected;
  }

  /** Replaces a client with a new one, and leaves its session to expire. */
  #abandonClient(index) {
    const client = this.clients[index];
    this.simulation.countFault('abandoned session');
    client.isPingDisabled = true;
    if (this.simulation.randomBoolean(0.5)) client.connection?.close();
    this.abandonedClients.push(client);
    this.clients[index] = this.#createClient();
  }

  #createClient() {
    const { pickItem } = this.simulation;
    // Each connection gets new identities, to check that a session keeps none from its earlier connections.
    return new SimulatedClient(this.cluster, {
      timeoutMs: pickItem(SESSION_TIMEOUTS_MS),
      pickIdentities: () => pickItem(CONNECTION_IDENTITIES),
    });
  }

  #reconnect(client, servers) {
    const { pickItem, randomBoolean } = this.simulation;
    if (randomBoolean(0.5)) client.connection?.close();
    const serving = servers.filter(({ isServing }) => isServing);
    client.attach(pickItem(serving.length > 0 && randomBoolean(0.9) ? serving : servers));
  }

  #sendBurst(client) {
    for (let count = 1 + this.simulation.randomInt(5); count > 0; count--) client.send(this.#createRequest());
  }

  #createRequest() {
    const { pickItem, randomBoolean, randomInt } = this.simulation;
    const path = pickItem(PATHS);
    const percentile = randomInt(100);
    if (percentile < 40) return this.#createWrite();
    if (percentile < 48) return multi(...Array.from({ length: 1 + randomInt(3) }, () => this.#createWrite(0.2)));
    if (percentile < 50) {
      const acl = pickItem([NO_WRITE_ACL, pickItem(RESTRICTED_ACLS), ALL_PERMISSIONS_ACL, ALL_PERMISSIONS_ACL]);
      return { op: 'setAcl', path, acl, version: -1 };
    }
    if (percentile < 56) return { op: 'sync', path };
    if (percentile < 58) return { op: 'multiRead', operations: [get(path), children(pickItem(PATHS))] };
    if (percentile < 62) {
      const op = pickItem(['countDescendants', 'countDescendants', 'ephemerals', 'whoAmI']);
      return { op, path: pickItem([path, '/a', '/']) };
    }
    if (percentile < 72) return get(path, randomBoolean(0.5));
    if (percentile < 82) return exists(path, randomBoolean(0.7));
    if (percentile < 92) return { ...children(pickItem([path, '/']), randomBoolean(0.5)), withStat: true };
    if (percentile < 94) return { op: 'getAcl', path };
    if (percentile < 97) return addWatch(pickItem([path, '/']), randomBoolean(0.5));
    const op = pickItem(['removeWatches', 'removeWatches', 'checkWatches']);
    return { op, path, kind: pickItem(['any', 'data', 'children']) };
  }

  #createWrite(checkProbability = 0) {
    const { pickItem, randomBoolean, randomInt } = this.simulation;
    const path = pickItem(PATHS);
    const version = randomBoolean(0.8) ? -1 : randomInt(3);
    if (randomBoolean(checkProbability)) return check(path, version);
    const data = String(this.#nextValue++).padEnd(randomBoolean(0.05) ? 300 : 0);
    const decile = randomInt(10);
    if (decile < 3) return set(path, data, version);
    if (decile < 5) return remove(path, version);
    if (decile < 6) return create(`${path}/n`, { data, lifetime: 'ephemeral', sequential: true });
    return create(path, {
      data,
      lifetime: pickItem(['persistent', 'persistent', 'ephemeral', 'container', pickItem(TTLS_MS)]),
      acl: randomBoolean(0.15) ? pickItem(RESTRICTED_ACLS) : OPEN_ACL,
      withStat: true,
    });
  }
}
