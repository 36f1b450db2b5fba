import { BadArgumentsError, QuorateError, toError } from '../model/error-base.ts';
import { parseMemberId } from '../model/membership.ts';
import { CONFIG_PATH } from '../model/path.ts';
import type { ReconfigRequest } from '../model/request.ts';
import { createErrorResult, type ErrorCode, type Result } from '../model/result.ts';
import type { StatSource } from '../model/stat.ts';
import { applyMembershipChange, type MembershipChange } from '../replica/membership-change.ts';
import type { Replica } from '../replica/replica.ts';
import { getMembersById, parseServerLines } from '../protocol/server-lines.ts';
import type { ServerState } from './monitoring/server-state.ts';

const RESULT_CODE_BY_ERROR_CODE = new Map<string, ErrorCode>([
  ['BAD_ARGUMENTS', 'BAD_ARGUMENTS'],
  ['BAD_VERSION', 'BAD_VERSION'],
  ['NO_QUORUM', 'NEW_CONFIG_NO_QUORUM'],
  ['CHANGE_IN_PROGRESS', 'RECONFIG_IN_PROGRESS'],
]);

/**
 * Executes ZooKeeper's `reconfig`. `aclResult` is the result of the tree's permission check. Resolves to undefined if the
 * outcome is unknown, which the protocol can report only by closing the connection.
 */
export async function reconfigure(
  state: ServerState,
  request: ReconfigRequest,
  aclResult: Result<StatSource>,
): Promise<Result<StatSource> | undefined> {
  const { replica, settings } = state;
  if (!settings.reconfig) return createErrorResult('RECONFIG_DISABLED');
  const initialMembership = replica.membership;
  try {
    const change = toMembershipChange(request, replica);
    if (aclResult.kind === 'error') return aclResult;
    await replica.changeMembership(change);
  } catch (error) {
    const errorCode = error instanceof QuorateError ? error.code : 'OUTCOME_UNKNOWN';
    const hasMissedChange =
      errorCode === 'BAD_VERSION' && request.fromVersion === -1n && replica.membership !== initialMembership;
    if (hasMissedChange) return reconfigure(state, request, aclResult);
    replica.runtime.logger.warn({ reason: toError(error).message }, 'A reconfig request failed');
    const code = RESULT_CODE_BY_ERROR_CODE.get(errorCode);
    return code && createErrorResult(code);
  }
  const node = replica.tree.nodes.get(CONFIG_PATH);
  return node && { kind: 'data', data: node.data, stat: node };
}

function splitList(list: string): string[] {
  return list
    .split(',')
    .map((item) => item.trim())
    .filter((item) => item !== '');
}

function toMembershipChange(
  { joining, leaving, newMembers, fromVersion }: ReconfigRequest,
  replica: Replica,
): MembershipChange {
  const { membership } = replica;
  if (membership === undefined) throw new BadArgumentsError('This server is not a member of an ensemble');
  const lines = parseServerLines(
    splitList(newMembers || joining).map((item) => {
      const [key = '', ...value] = item.split('=');
      return [key.trim(), value.join('=').trim()] as const;
    }),
  );
  const leavingIds = splitList(leaving).map((id) => parseMemberId('Each leaving id', id));
  const remove = membership.members
    .map(({ id }) => id)
    .filter((id) => (newMembers ? !lines.some((line) => line.id === id) : leavingIds.includes(id)));
  // `remove` was computed from this membership version, so the change must be conditional on it.
  const change = {
    add: getMembersById(lines),
    remove,
    version: fromVersion === -1n ? membership.version : fromVersion,
  };
  // Validated here, because ZooKeeper reports a version mismatch or invalid members before a missing permission.
  applyMembershipChange(membership, change);
  return change;
}
