import type { Acl, Principal } from '../model/acl.ts';
import { MalformedDataError } from '../model/error-base.ts';
import type { Result } from '../model/result.ts';
import type { Stat } from '../model/stat.ts';
import { copyAcl } from './request-builder.ts';

/** A znode's data and metadata, read together. */
export interface Znode {
  /** The data. It is an empty buffer if the znode has none. */
  readonly data: Buffer;
  /** The metadata. */
  readonly stat: Stat;
}

/** A znode that has just been created. */
export interface CreatedZnode {
  /** Its path, with the sequence number if it is sequential. */
  readonly path: string;
  /** Its metadata. */
  readonly stat: Stat;
}

/** A znode's ACL and metadata, read together. */
export interface ZnodeAcl {
  /** The entries. Without the ADMIN permission, digests are redacted. */
  readonly acl: Acl;
  /** The metadata. Its `aversion` is the version for `setAcl`. */
  readonly stat: Stat;
}

/** Narrows a successful result to the `kind` that its request produces. */
export function expectResult<Kind extends Result<Stat>['kind']>(
  result: Result<Stat> | undefined,
  kind: Kind,
): Extract<Result<Stat>, { kind: Kind }> {
  if (result?.kind !== kind) {
    throw new MalformedDataError(`Expected a reply of kind ${kind} from the server, got ${result?.kind ?? 'none'}.`);
  }
  return result as Extract<Result<Stat>, { kind: Kind }>;
}

export function decodeZnode(result: Result<Stat> | undefined): Znode {
  const { data, stat } = expectResult(result, 'data');
  return { data: Buffer.from(data ?? '', 'latin1'), stat };
}

export function decodeStat(result: Result<Stat> | undefined): Stat {
  return expectResult(result, 'stat').stat;
}

export function decodeOptionalStat(result: Result<Stat>): Stat | undefined {
  return result.kind === 'error' ? undefined : decodeStat(result);
}

/** Sorts the names, so that every backend returns the same order. */
export function decodeNames(result: Result<Stat> | undefined): string[] {
  return expectResult(result, 'children').names().sort();
}

export function decodeAcl(result: Result<Stat>): ZnodeAcl {
  const { acl, stat } = expectResult(result, 'acl');
  return { acl: copyAcl(acl), stat };
}

export function decodePrincipals(result: Result<Stat>): Principal[] {
  return [...expectResult(result, 'principals').principals];
}

/** Discards a result or an error. */
export function ignoreResult(): undefined {
  return undefined;
}
