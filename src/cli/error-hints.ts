import type { QuorateError } from '../model/error-base.ts';
import { RefusalError } from '../model/errors.ts';

/** The CLI's equivalents of the library's option hints, by error code. */
const HINT_BY_ERROR_CODE: Readonly<Record<string, string>> = {
  NO_NODE: 'Create it first, or use create -p.',
  NOT_EMPTY: 'Delete them first, or use deleteall.',
  NO_AUTH: 'Authenticate with QUORATE_AUTH or addauth.',
};

/** Returns the error's message, with any hint that names a library option replaced by the CLI's equivalent. */
export function formatErrorMessage(error: QuorateError): string {
  const problem = error instanceof RefusalError ? error.messageWithoutHint : undefined;
  const hint = HINT_BY_ERROR_CODE[error.code];
  return problem === undefined || hint === undefined ? error.message : `${problem} ${hint}`;
}
