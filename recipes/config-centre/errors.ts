import { QuorateError } from 'quorate';

/** One validation error in a configuration. */
export interface ConfigIssue {
  /** The path of the field, such as `limits.0.rate`. Empty if the issue concerns the whole value. */
  readonly field: string;
  /** Why the field is invalid. */
  readonly message: string;
}

/** A configuration doesn't match its schema, exceeds a limit, or can't be serialized or parsed as JSON. */
export class InvalidConfigError extends QuorateError {
  readonly code = 'INVALID_CONFIG';
  /** The validation errors, by field. */
  readonly issues: readonly ConfigIssue[];

  constructor(path: string, issues: readonly ConfigIssue[], cause?: unknown) {
    const details = issues.map(({ field, message }) => (field === '' ? message : `${field}: ${message}`));
    super(`The configuration for ${path} is invalid. ${details.join('; ')}`, { path, cause });
    this.issues = issues;
  }
}

/** A release was not committed, because the current releases are not what the publisher expected. */
export class ReleaseConflictError extends QuorateError {
  readonly code = 'RELEASE_CONFLICT';
  /** The number of the latest release, or 0 if there is none. */
  readonly latest: number;

  constructor(path: string, latest: number, reason: string) {
    super(`No release was committed at ${path}: ${reason}. Check the history before retrying.`, { path });
    this.latest = latest;
  }
}

/** Creates an error with one issue, which concerns the whole value. */
export function createInvalidConfigError(path: string, message: string, cause?: unknown): InvalidConfigError {
  return new InvalidConfigError(path, [{ field: '', message }], cause);
}
