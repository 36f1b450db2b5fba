import { BadArgumentsError } from '../model/error-base.ts';
import type { Request } from '../model/request.ts';
import { validateMultiOptions } from './option-validators.ts';
import type { Operation, OperationOutcome, WriteOptions } from './options.ts';
import type { RequestBuilder } from './request-builder.ts';
import type { RequestExecutor } from './request-executor.ts';
import { expectResult } from './results.ts';

/** Implements `Client.multi`. */
export function executeMulti(
  executor: RequestExecutor,
  requestBuilder: RequestBuilder,
  operations: readonly Operation[],
  options: WriteOptions,
): Promise<OperationOutcome[]> {
  // A copy, because the caller may modify `operations` before the reply arrives.
  let paths: string[];
  const buildRequest = (): Request => {
    validateMultiOptions(options);
    const input: unknown = operations;
    if (!Array.isArray(input)) throw new BadArgumentsError(`multi: operations must be an array, got ${typeof input}.`);
    const multiOperations = Array.from(operations, (operation) => requestBuilder.buildOperation(operation));
    paths = operations.map(({ path }) => path);
    return { op: 'multi', operations: multiOperations };
  };
  return executor.execute(buildRequest, options, (multiResult) =>
    expectResult(multiResult, 'multi').results.map((result, index) => {
      const path = result.kind === 'created' ? executor.chroot.toClientPath(result.path) : (paths[index] as string);
      return result.kind === 'stat' ? { path, stat: result.stat } : { path };
    }),
  );
}
