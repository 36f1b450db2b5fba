import type { CommanderError } from 'commander';
import type { QuorateError } from '../model/error-base.ts';

/** The exit codes. `lock` uses only those from `BUSY` up, so that they rarely collide with its command's. */
export const ExitCode = {
  OK: 0,
  FAILED: 1,
  USAGE: 2,
  MISSING: 3,
  CONFLICT: 4,
  FORBIDDEN: 5,
  UNREACHABLE: 6,
  OUTCOME_UNKNOWN: 7,
  BUSY: 75,
  LOST: 76,
  LOCK_FAILED: 125,
  CANNOT_RUN: 126,
  NOT_FOUND: 127,
} as const;

const EXIT_CODE_BY_ERROR_CODE: Readonly<Record<string, number>> = {
  BAD_ARGUMENTS: ExitCode.USAGE,
  INVALID_ACL: ExitCode.USAGE,
  REQUEST_TOO_LARGE: ExitCode.USAGE,
  NO_NODE: ExitCode.MISSING,
  NODE_EXISTS: ExitCode.CONFLICT,
  BAD_VERSION: ExitCode.CONFLICT,
  NOT_EMPTY: ExitCode.CONFLICT,
  RELEASE_CONFLICT: ExitCode.CONFLICT,
  NO_AUTH: ExitCode.FORBIDDEN,
  CONNECT_FAILED: ExitCode.UNREACHABLE,
  CONNECTION_LOSS: ExitCode.UNREACHABLE,
  SESSION_EXPIRED: ExitCode.UNREACHABLE,
  TIMEOUT: ExitCode.UNREACHABLE,
  OUTCOME_UNKNOWN: ExitCode.OUTCOME_UNKNOWN,
};

/** Maps an error to its exit code. */
export function getExitCode(error: QuorateError): number {
  return EXIT_CODE_BY_ERROR_CODE[error.code] ?? ExitCode.FAILED;
}

/** Creates a callback for commander's `exitOverride`, which makes a usage error exit with `code`. */
export function createUsageErrorHandler(code: number): (error: CommanderError) => never {
  return (error) => {
    if (error.exitCode !== ExitCode.OK) error.exitCode = code;
    throw error;
  };
}
