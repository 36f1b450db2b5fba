import { BadArgumentsError, type QuorateError } from '../model/error-base.ts';
import type { ReadOperation, Request } from '../model/request.ts';
import type { Result } from '../model/result.ts';
import type { Stat } from '../model/stat.ts';
import { createEnumRule, createStringRule } from '../util/option-rules.ts';
import { createOptionsValidator, makeRequired } from '../util/validate-options.ts';
import type { WaitOptions } from '../util/wait-options.ts';
import type { OperationOn } from './options.ts';
import type { RequestExecutor } from './request-executor.ts';
import { decodeNames, decodeZnode, expectResult, type Znode } from './results.ts';
import { createServerError } from './server-errors.ts';

/** One operation of a `multiRead`. */
export type Read = OperationOn<'get' | 'children'>;

/** The result of a `get` in a `multiRead`. */
export interface DataRead extends Znode {
  /** The znode's path. */
  readonly path: string;
  /** Absent, since the read succeeded. */
  readonly error?: undefined;
}

/** The result of a `children` in a `multiRead`. */
export interface ChildrenRead {
  /** The znode's path. */
  readonly path: string;
  /** The sorted names of its children. */
  readonly children: string[];
  /** Absent, since the read succeeded. */
  readonly error?: undefined;
}

/** An operation of a `multiRead` that failed. The others are not affected. */
export interface FailedRead {
  /** The znode's path. */
  readonly path: string;
  /** The error that the same read would get outside a `multiRead`, such as a `NoNodeError`. */
  readonly error: QuorateError;
}

/** The result of one operation of a `multiRead`. Check `error` first. */
export type ReadOutcome<Op = Read['op']> = FailedRead | (Op extends 'get' ? DataRead : ChildrenRead);

const validateRead = createOptionsValidator<Read>('read in a multiRead', {
  op: makeRequired(createEnumRule('get', 'children')),
  path: createStringRule(),
});

/** Implements `Client.multiRead`. */
export function executeMultiRead(
  executor: RequestExecutor,
  reads: readonly Read[],
  options: WaitOptions,
): Promise<ReadOutcome[]> {
  const { chroot } = executor;
  let operations: ReadOperation[];
  const buildOperation = (read: Read): ReadOperation => {
    validateRead(read);
    return { op: read.op, path: chroot.toServerPath(read.path), watch: false, withStat: false };
  };
  const buildRequest = (): Request => {
    const input: unknown = reads;
    if (!Array.isArray(input)) throw new BadArgumentsError(`multiRead: reads must be an array, got ${typeof input}.`);
    operations = Array.from(reads, buildOperation);
    return { op: 'multiRead', operations };
  };
  const decodeResults = (multiResult: Result<Stat>): ReadOutcome[] => {
    const { results } = expectResult(multiResult, 'multiRead');
    return operations.map(({ op, path: serverPath }, index) => {
      const path = chroot.toClientPath(serverPath);
      const result = results[index];
      if (result?.kind === 'error') return { path, error: createServerError(chroot, result.code, op, path, index) };
      return op === 'get' ? { path, ...decodeZnode(result) } : { path, children: decodeNames(result) };
    });
  };
  return executor.execute(buildRequest, options, decodeResults);
}
