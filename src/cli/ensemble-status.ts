import { parseConnectionString } from '../client/connection/connection-string.ts';
import { formatAddress, type Address } from '../model/address.ts';
import { toError } from '../model/error-base.ts';
import { splitZxid } from '../model/zxid.ts';
import type { Network } from '../runtime/network.ts';
import { addAbortCallback } from '../util/abort.ts';

const MAX_RESPONSE_LENGTH = 64 * 1024;

/** The fields of a `srvr` response that `status` shows. */
export interface SrvrReport {
  /** `leader`, `follower`, `observer`, `standalone` or, on Apache ZooKeeper, `read-only`. */
  readonly role: string;
  readonly zxid: bigint;
  readonly znodes: number;
  readonly connections: number;
  readonly version: string;
}

/** One server's `srvr` report, or the `problem` that prevented it. */
export interface MemberStatus extends Partial<SrvrReport> {
  readonly server: string;
  /** The number of transactions by which it is behind the leader, if the leader was queried. */
  readonly lag?: number | undefined;
  readonly problem?: string;
}

/** The status of each server, and the `problem` of the ensemble if it is unhealthy. */
export interface EnsembleStatus {
  readonly members: readonly MemberStatus[];
  readonly problem: string | undefined;
}

async function sendSrvrCommand(network: Pick<Network, 'dial'>, address: Address, signal: AbortSignal): Promise<string> {
  const socket = await network.dial(address, signal);
  const closeSocket = (): void => socket.destroy();
  signal.addEventListener('abort', closeSocket);
  return new Promise((resolve) => {
    let response = '';
    socket.attach({
      onData: (chunk) => (response += chunk.toString()).length > MAX_RESPONSE_LENGTH && closeSocket(),
      onDrain: () => undefined,
      onClose: () => resolve(response),
    });
    socket.write(Buffer.from('srvr'));
  });
}

function parseSrvrResponse(response: string): SrvrReport {
  const findField = (name: string, valuePattern: string): string | undefined =>
    new RegExp(`^${name}: (${valuePattern})`, 'm').exec(response)?.[1];
  const [role, zxid] = [findField('Mode', '[\\w-]+'), findField('Zxid', '0x[0-9a-f]{1,16}')];
  if (role === undefined || zxid === undefined) {
    if (response.includes('not currently serving')) throw new Error('running, but not serving: no leader');
    if (response.includes('whitelist')) throw new Error('srvr is not in 4lw.commands.whitelist');
    throw new Error(response === '' ? 'connection closed without a response' : 'not a ZooKeeper client port');
  }
  return {
    role,
    zxid: BigInt(zxid),
    znodes: Number(findField('Node count', '\\d+')),
    connections: Number(findField('Connections', '\\d+')),
    version: findField('Zookeeper version', '[^,\\s]+') ?? '',
  };
}

/**
 * A serving member has every transaction of earlier epochs, although it reports an old zxid until the new epoch's first
 * write. A member that responded after the leader may report a higher zxid.
 */
function computeLag(leaderZxid: bigint, memberZxid: bigint): number {
  if (memberZxid >= leaderZxid) return 0;
  const [leader, member] = [splitZxid(leaderZxid), splitZxid(memberZxid)];
  return leader.counter - (leader.epoch === member.epoch ? member.counter : 0);
}

function findEnsembleProblem(members: readonly MemberStatus[], leaderCount: number): string | undefined {
  const notServingCount = members.filter(({ role }) => role === undefined || role === 'read-only').length;
  if (notServingCount > 0) return `Not serving: ${notServingCount} of ${members.length}.`;
  const isSplit = leaderCount > 1 || (members.length > 1 && members.some(({ role }) => role === 'standalone'));
  return isSplit ? 'The servers do not form one ensemble with a single leader.' : undefined;
}

/** Sends `srvr` to every server in `hosts` concurrently. It needs no session, so it works without a quorum. */
export async function getEnsembleStatus(
  network: Pick<Network, 'dial'>,
  hosts: string,
  { timeoutMs, signal }: { timeoutMs: number; signal: AbortSignal },
): Promise<EnsembleStatus> {
  const { addresses } = parseConnectionString(hosts);
  const getMemberStatus = async ([server, address]: [string, Address]): Promise<MemberStatus> => {
    const controller = new AbortController();
    const abortRequest = (): void => controller.abort();
    const timer = setTimeout(abortRequest, timeoutMs);
    const removeAbortListener = addAbortCallback(signal, abortRequest);
    try {
      return { server, ...parseSrvrResponse(await sendSrvrCommand(network, address, controller.signal)) };
    } catch (error) {
      const problem = controller.signal.aborted ? `no response within ${timeoutMs} ms` : toError(error).message;
      return { server, problem };
    } finally {
      clearTimeout(timer);
      removeAbortListener();
    }
  };
  const uniqueAddresses = new Map(addresses.map((address) => [formatAddress(address), address]));
  const statuses = await Promise.all([...uniqueAddresses].map(getMemberStatus));
  signal.throwIfAborted();
  const leaders = statuses.filter(({ role }) => role === 'leader' || role === 'standalone');
  const leaderZxid = leaders.length === 1 ? leaders[0]?.zxid : undefined;
  const members = statuses.map((member) =>
    leaderZxid === undefined || member.zxid === undefined
      ? member
      : { ...member, lag: computeLag(leaderZxid, member.zxid) },
  );
  return { members, problem: findEnsembleProblem(members, leaders.length) };
}
