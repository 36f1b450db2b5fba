import { BadArgumentsError, type QuorateError } from '../model/error-base.ts';
import {
  BadVersionError,
  InvalidAclError,
  NoAuthError,
  NoChildrenForEphemeralsError,
  NodeExistsError,
  NoNodeError,
  NotEmptyError,
  OutcomeUnknownError,
  QuotaExceededError,
  ServerRefusedError,
  ThrottledError,
} from '../model/errors.ts';
import { MAX_EPHEMERALS, MAX_MULTI_READ_BYTES } from '../model/limits.ts';
import { getParentPath, ROOT_PATH } from '../model/path.ts';
import type { ErrorCode } from '../model/result.ts';
import type { Chroot } from './chroot.ts';

function isChrootMissing(op: string, path: string | undefined, chrootPath: string | undefined): boolean {
  const missingPath = op === 'create' && path !== undefined ? getParentPath(path) : path;
  return chrootPath !== undefined && missingPath === ROOT_PATH;
}

function describeMissingZnode(op: string, path: string | undefined, chrootPath: string | undefined): string {
  if (chrootPath !== undefined && isChrootMissing(op, path, chrootPath)) {
    return `the chroot ${chrootPath} does not exist. Check the connection string, or create a znode with { parents: true }, which creates the chroot too.`;
  }
  if (op !== 'create') {
    return `there is no such znode${chrootPath === undefined ? '' : ` under the chroot ${chrootPath}`}.`;
  }
  const subject = chrootPath === undefined ? 'its parent' : `its parent, or the chroot ${chrootPath} itself,`;
  return `${subject} does not exist.`;
}

/** Reasons for error codes that have a special meaning for one operation. The keys are `${op} ${code}`. */
const OPERATION_SPECIFIC_REASONS: Readonly<Record<string, string>> = {
  'create UNIMPLEMENTED': 'the server does not allow ttlMs. Set extendedTypesEnabled=true in its zoo.cfg.',
  'multiRead QUOTA_EXCEEDED': `its results would exceed ${MAX_MULTI_READ_BYTES} bytes. Split it.`,
  'reconfig RECONFIG_DISABLED': 'the server does not allow it. Set reconfigEnabled=true in its zoo.cfg.',
  'reconfig NO_AUTH': 'it requires write permission on /zookeeper/config. Authenticate, for example as the super user.',
  'reconfig BAD_ARGUMENTS':
    'the server rejected the new membership. Check the ids and the server lines; the server log has the reason.',
  'reconfig NEW_CONFIG_NO_QUORUM': 'no majority of the new voters is up to date. Start the joining servers first.',
  'reconfig RECONFIG_IN_PROGRESS': 'another membership change is in progress. Retry later.',
};

/** Converts the error `code` that the server returned for `op` on `path` to an error whose message suggests a fix. */
export function createServerError(
  chroot: Chroot,
  code: ErrorCode,
  op: string,
  path?: string,
  operationIndex?: number,
): QuorateError {
  const context = { path, operationIndex };
  const position = operationIndex === undefined ? '' : ` (operation ${operationIndex} of a multi)`;
  const formatMessage = (reason: string): string =>
    `${op}${path === undefined ? '' : ` ${path}`}${position} failed: ${OPERATION_SPECIFIC_REASONS[`${op} ${code}`] ?? reason}`;
  switch (code) {
    case 'NO_NODE': {
      const isParentMissing = op === 'create' && !isChrootMissing(op, path, chroot.path);
      const optionHint = isParentMissing ? 'Create that first, or pass { parents: true }.' : undefined;
      return new NoNodeError(formatMessage(describeMissingZnode(op, path, chroot.path)), { ...context, optionHint });
    }
    case 'NODE_EXISTS':
      return new NodeExistsError(formatMessage('it already exists. Use set to change its data.'), context);
    case 'BAD_VERSION':
      return new BadVersionError(formatMessage('the version does not match. Read it again, then retry.'), context);
    case 'NOT_EMPTY': {
      const optionHint = 'Delete them first, or pass { recursive: true }.';
      return new NotEmptyError(formatMessage('it has children.'), { ...context, optionHint });
    }
    case 'NO_CHILDREN_FOR_EPHEMERALS': {
      const reason = 'its parent is ephemeral. Use a persistent parent.';
      return new NoChildrenForEphemeralsError(formatMessage(reason), context);
    }
    case 'NO_AUTH': {
      const aclOwner = op === 'create' || op === 'delete' ? "its parent's" : 'its';
      const optionHint = op === 'reconfig' ? undefined : 'Check the auth option of connect.';
      return new NoAuthError(formatMessage(`${aclOwner} ACL does not allow that.`), { ...context, optionHint });
    }
    case 'INVALID_ACL': {
      const reason =
        'the ACL is invalid. It needs one or more entries with the scheme world, digest, ip or x509, or auth once authenticated.';
      return new InvalidAclError(formatMessage(reason), context);
    }
    case 'QUOTA_EXCEEDED': {
      const reason = `a quota on data or watches, or the limit of ${MAX_EPHEMERALS} ephemerals per session, is exceeded. Remove some, or raise the quota.`;
      return new QuotaExceededError(formatMessage(reason), context);
    }
    case 'THROTTLED':
      return new ThrottledError(formatMessage('the server is overloaded. Retry later.'), context);
    case 'BAD_ARGUMENTS': {
      const reason = 'the server does not allow it. The root and /zookeeper are reserved.';
      return new BadArgumentsError(formatMessage(reason), context);
    }
    case 'OPERATION_TIMEOUT':
      return new OutcomeUnknownError(formatMessage('the server timed out. Check whether it took effect.'), context);
    default:
      return new ServerRefusedError(formatMessage(`the server returned ${code}. Check the server log.`), context);
  }
}
