import { joinPath } from '../../src/model/path.ts';
import { isRecord } from '../internal/json.ts';
import { decodeVersionedJson, encodeVersionedJson } from '../internal/versioned-json.ts';
import { isLabels, parseConfigJson } from './config-json.ts';
import { createInvalidConfigError, type InvalidConfigError } from './errors.ts';
import type { Labels } from './types.ts';

const FORMAT_VERSION = 1;

/** A value and the number of its release. */
export interface VersionedValue {
  readonly release: number;
  /** Undefined if nothing is published. */
  readonly value: unknown;
}

/** The data of the head znode, at the config centre's path. It has all that a reader needs, so a release is one read. */
export interface ConfigHead extends VersionedValue {
  readonly canary?: (VersionedValue & { readonly labels: Labels }) | undefined;
}

export const EMPTY_HEAD: ConfigHead = { release: 0, value: undefined };

export const getReleasesPath = (path: string): string => joinPath(path, '_releases');
export const getInstancesPath = (path: string): string => joinPath(path, '_instances');
export const getReleasePath = (path: string, number: number): string => joinPath(getReleasesPath(path), String(number));

export function isReleaseNumber(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

export function encodeFields(fields: object): string {
  return encodeVersionedJson(FORMAT_VERSION, fields);
}

/** The `cause` for data in a newer format, which must not be treated as corrupt and overwritten. */
class NewerFormatError extends Error {}

export function isNewerFormatError(error: InvalidConfigError): boolean {
  return error.cause instanceof NewerFormatError;
}

/** Decodes the data of any of the recipe's znodes, or its cache file. Throws an `InvalidConfigError`. */
export function decodeFields(path: string, text: string): Record<string, unknown> {
  const result = decodeVersionedJson(FORMAT_VERSION, text, (json) => parseConfigJson(path, json));
  switch (result.status) {
    case 'ok':
      return result.fields;
    case 'invalid-json':
      throw result.cause;
    case 'unknown-format':
      throw createInvalidConfigError(path, `The data is not an object with "format":${FORMAT_VERSION}`);
    case 'newer-format': {
      const message = `The data has format ${result.format}, but this version reads format ${FORMAT_VERSION}. Upgrade quorate`;
      throw createInvalidConfigError(path, message, new NewerFormatError());
    }
  }
}

export function decodeHead(path: string, text: string): ConfigHead {
  // A znode that was created only as a parent has no data.
  if (text === '') return EMPTY_HEAD;
  const { release, value, canary } = decodeFields(path, text);
  const isValidCanary = isRecord(canary) && isReleaseNumber(canary.release) && isLabels(canary.labels);
  if (!isReleaseNumber(release) || !(canary === undefined || isValidCanary)) {
    throw createInvalidConfigError(path, 'The data has an invalid "release" or "canary" field');
  }
  return { release, value, canary: canary as ConfigHead['canary'] };
}

/** Returns the canary release if `labels` include all of its labels, and otherwise the stable release. */
export function selectRelease(head: ConfigHead, labels: Labels): VersionedValue {
  const { canary } = head;
  return canary && Object.entries(canary.labels).every(([key, expected]) => labels[key] === expected) ? canary : head;
}

/** Returns the number of the head's newest release, which may be a canary, or 0. */
export function getLatestRelease(head: ConfigHead): number {
  return (head.canary ?? head).release;
}
