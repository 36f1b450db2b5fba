import { formatAddress, parseAddress, type Address } from '../model/address.ts';
import { BadArgumentsError, toError } from '../model/error-base.ts';
import { parseMemberId, type MemberOptions, type MembersById, type Membership } from '../model/membership.ts';
import { validateInteger } from '../util/validate-integer.ts';

// ZooKeeper's `server.N=…` lines, which appear in zoo.cfg, in reconfig requests and in /zookeeper/config.

export const SERVER_KEY_PREFIX = 'server.';

/** A parsed server line. */
export interface ServerLine {
  readonly id: number;
  readonly member: MemberOptions;
  /** The server's client address. A line may specify only the port. */
  readonly client: Partial<Address>;
}

const SERVER_VALUE =
  /^(?<peer>(?:\[[^\]]*\]|[^:;]*):\d+)(?::(?<election>\d+))?(?::(?<role>participant|observer))?(?:\s*;\s*(?<client>.+))?$/i;

/** Throws a `BadArgumentsError` that names the invalid line. */
export function parseServerLines(pairs: Iterable<readonly [key: string, value: string]>): ServerLine[] {
  const lines = new Map<number, ServerLine>();
  for (const [key, value] of pairs) {
    if (!key.startsWith(SERVER_KEY_PREFIX)) throw new BadArgumentsError(`${JSON.stringify(key)} should be server.N`);
    const id = parseMemberId(`The number in ${key}`, key.slice(SERVER_KEY_PREFIX.length));
    if (lines.has(id)) throw new BadArgumentsError(`Two server lines have the number ${id}`);
    try {
      lines.set(id, parseServerLine(id, value));
    } catch (cause) {
      throw new BadArgumentsError(`${key}: ${toError(cause).message}`, { cause });
    }
  }
  return [...lines.values()];
}

export function getMembersById(lines: readonly ServerLine[]): MembersById {
  return Object.fromEntries(lines.map(({ id, member }) => [id, member]));
}

function parseServerLine(id: number, value: string): ServerLine {
  const { peer, election, role, client: clientText } = SERVER_VALUE.exec(value)?.groups ?? {};
  if (peer === undefined) {
    throw new BadArgumentsError(
      `${JSON.stringify(value)} should be host:port:port, then :observer for an observer, then optionally ;clientPort`,
    );
  }
  const client = parseClientAddress(clientText);
  const member: MemberOptions = {
    address: formatAddress(parseAddress(peer)),
    role: role?.toLowerCase() === 'observer' ? 'observer' : 'voter',
    electionPort: election === undefined ? undefined : parsePort('The second port', election),
    // Curator connects to the published address. A port without a host binds loopback, so it is not published.
    clientAddress: client.host === undefined ? undefined : formatAddress(client as Address),
  };
  return { id, member, client };
}

function parseClientAddress(text: string | undefined): Partial<Address> {
  if (text === undefined) return {};
  return /^\d+$/.test(text) ? { port: parsePort('The client port', text) } : parseAddress(text);
}

function parsePort(name: string, digits: string): number {
  return validateInteger(name, Number(digits), 1, 65_535);
}

/** Formats the data of `/zookeeper/config`. */
export function formatMembership({ version, members }: Membership): string {
  const lines = members.map(({ id, address, role, electionPort, clientAddress }) => {
    // The Java parser requires an election port. quorate runs elections on the peer port, so that is the default.
    const secondPort = electionPort ?? /:(\d+)$/.exec(address)?.[1] ?? 0;
    const client = clientAddress === undefined ? '' : `;${clientAddress}`;
    return `${SERVER_KEY_PREFIX}${id}=${address}:${secondPort}:${role === 'voter' ? 'participant' : role}${client}\n`;
  });
  return `${lines.join('')}version=${version.toString(16)}`;
}
