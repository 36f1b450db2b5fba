import { isUint8Array } from 'node:util/types';
import type { Acl } from '../model/acl.ts';
import { BadArgumentsError } from '../model/error-base.ts';
import { MAX_REQUEST_BYTES } from '../model/limits.ts';
import {
  ANY_VERSION,
  type CreateRequest,
  type Lifetime,
  type MultiOperation,
  type Request,
  type VersionRequest,
} from '../model/request.ts';
import type { ByteString } from '../model/stat.ts';
import type { Chroot } from './chroot.ts';
import {
  ACL_RULE,
  isOptionSet,
  validateCreateOperation,
  validateSetOperation,
  validateVersionOperation,
} from './option-validators.ts';
import type { Data, Operation, ZnodeOptions } from './options.ts';
import { createTooLargeError } from './request-size.ts';

/** Validates `data` and copies it to a string of one character per byte. */
export function toByteString(data: Data, path?: string): ByteString {
  // `instanceof` would reject bytes from another realm, such as a test runner's sandbox.
  if (typeof data !== 'string' && !isUint8Array(data)) {
    throw new BadArgumentsError(`Data must be a string or bytes, got ${typeof data}. Serialise it first.`, { path });
  }
  const byteLength = Buffer.byteLength(data);
  if (byteLength > MAX_REQUEST_BYTES) throw createTooLargeError('The data', byteLength, path);
  if (typeof data === 'string') return byteLength === data.length ? data : Buffer.from(data).toString('latin1');
  return (Buffer.isBuffer(data) ? data : Buffer.from(data.buffer, data.byteOffset, byteLength)).toString('latin1');
}

/** Validates an ACL's structure and copies it, because an in-process replica would otherwise share the caller's objects. */
export function copyAcl(acl: Acl): Acl {
  return Array.from(ACL_RULE(acl, 'acl'), (entry) => {
    const { perms, scheme, id } = { ...entry };
    if (Number.isInteger(perms) && typeof scheme === 'string' && typeof id === 'string') return { perms, scheme, id };
    throw new BadArgumentsError('An ACL entry requires perms (an integer), scheme and id (strings).');
  });
}

function createInvalidOpError(): BadArgumentsError {
  return new BadArgumentsError('multi: op must be "create", "set", "delete" or "check" in each operation.');
}

function getLifetime(path: string, { ephemeral, sequential, container, ttlMs }: ZnodeOptions): Lifetime {
  if (container && (sequential || ephemeral)) {
    throw new BadArgumentsError('A container can be neither ephemeral nor sequential.', { path });
  }
  if (ttlMs === undefined) return container ? 'container' : ephemeral ? 'ephemeral' : 'persistent';
  if (container || ephemeral) {
    throw new BadArgumentsError('A znode with ttlMs can be neither ephemeral nor a container.', { path });
  }
  return ttlMs;
}

/** Builds write requests from the caller's arguments. It validates paths, data and ACLs; options must already be valid. */
export class RequestBuilder {
  readonly defaultAcl: Acl;
  readonly #chroot: Chroot;

  constructor(chroot: Chroot, defaultAcl: Acl) {
    this.#chroot = chroot;
    this.defaultAcl = defaultAcl;
  }

  buildCreate(path: string, data: Data, options: ZnodeOptions, withStat: boolean): CreateRequest {
    const sequential = Boolean(options.sequential);
    const lifetime = getLifetime(path, options);
    return {
      op: 'create',
      path: this.#chroot.toServerPath(path, sequential),
      data: toByteString(data, path),
      acl: options.acl === undefined ? this.defaultAcl : copyAcl(options.acl),
      lifetime,
      sequential,
      withStat: withStat || (lifetime !== 'persistent' && lifetime !== 'ephemeral'),
    };
  }

  buildSet(path: string, data: Data, version: number = ANY_VERSION): MultiOperation & Request {
    return { op: 'set', path: this.#chroot.toServerPath(path), data: toByteString(data, path), version };
  }

  buildDelete(path: string, version: number = ANY_VERSION): VersionRequest<'delete'> {
    return { op: 'delete', path: this.#chroot.toServerPath(path), version };
  }

  buildSetAcl(path: string, acl: Acl, version: number = ANY_VERSION): Request {
    return { op: 'setAcl', path: this.#chroot.toServerPath(path), acl: copyAcl(acl), version };
  }

  /** Validates and builds one operation of a multi. */
  buildOperation(operation: Operation): MultiOperation {
    if (!isOptionSet(operation, 'op')) throw createInvalidOpError();
    switch (operation.op) {
      case 'create':
        validateCreateOperation(operation);
        return this.buildCreate(operation.path, operation.data ?? '', operation, false);
      case 'set':
        validateSetOperation(operation);
        return this.buildSet(operation.path, operation.data, operation.version);
      case 'delete':
      case 'check': {
        validateVersionOperation(operation);
        const { op, path, version = ANY_VERSION } = operation;
        return { op, path: this.#chroot.toServerPath(path), version };
      }
      default:
        throw createInvalidOpError();
    }
  }
}
