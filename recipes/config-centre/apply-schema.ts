import type { StandardSchemaV1 } from '@standard-schema/spec';
import { ClosedError, type Client } from 'quorate';
import { filter, firstValueFrom, from, map, merge } from 'rxjs';
import { fromTimer } from '../../src/util/timers.ts';
import { createInvalidConfigError, InvalidConfigError } from './errors.ts';
import type { ConfigSettings } from './settings.ts';

// Releases are validated in order, so a validation that hangs would block all later ones.
const SCHEMA_TIMEOUT_MS = 10_000;

/** Waits for an asynchronous schema. Rejects after `SCHEMA_TIMEOUT_MS`, or when the client closes. */
async function waitForSchemaResult<Result>(client: Client, path: string, pending: Promise<Result>): Promise<Result> {
  const timeout$ = fromTimer(client.runtime.clock, SCHEMA_TIMEOUT_MS).pipe(
    map(() => createInvalidConfigError(path, `Schema validation timed out after ${SCHEMA_TIMEOUT_MS} ms`)),
  );
  const closed$ = client.state$.pipe(
    filter((state) => state === 'closed'),
    map(() => new ClosedError('The client is closed.', { path })),
  );
  const resultOrError = await firstValueFrom(merge(from(pending), timeout$, closed$));
  if (resultOrError instanceof Error) throw resultOrError;
  return resultOrError;
}

type ZodResult<Output> = { success: true; data: Output } | { success: false; error: StandardSchemaV1.FailureResult };

/**
 * Zod's Standard Schema method first runs a schema synchronously, and in many releases it drops the promise of an
 * asynchronous check, whose rejection then terminates the process. `safeParseAsync` awaits that promise.
 */
function startValidation<Output>(
  schema: StandardSchemaV1<unknown, Output> & { safeParseAsync?: (value: unknown) => Promise<ZodResult<Output>> },
  value: unknown,
): StandardSchemaV1.Result<Output> | Promise<StandardSchemaV1.Result<Output>> {
  const standard = schema['~standard'];
  if (standard.vendor !== 'zod' || !schema.safeParseAsync) return standard.validate(value);
  return schema
    .safeParseAsync(value)
    .then((result) => (result.success ? { value: result.data } : { issues: result.error.issues }));
}

/** Returns the schema's output for `value`, or throws an {@link InvalidConfigError}. */
export async function applySchema<Output>(
  { client, path, schema }: ConfigSettings<Output>,
  value: unknown,
): Promise<Output> {
  const throwSchemaError = (error: unknown): never => {
    throw createInvalidConfigError(path, 'The schema threw an error', error);
  };
  let result: StandardSchemaV1.Result<Output> | Promise<StandardSchemaV1.Result<Output>>;
  try {
    result = startValidation(schema, value);
  } catch (error) {
    return throwSchemaError(error);
  }
  if ('then' in result)
    result = await waitForSchemaResult(client, path, Promise.resolve(result).catch(throwSchemaError));
  if (!result.issues) return result.value;
  const issues = result.issues.map(({ path: segments = [], message }) => ({
    field: segments.map((segment) => String(typeof segment === 'object' ? segment.key : segment)).join('.'),
    message,
  }));
  throw new InvalidConfigError(path, issues);
}
