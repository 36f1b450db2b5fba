import type { Znode } from 'quorate';
import { getNodeName } from '../../src/model/path.ts';
import { createIntegerRule, createPredicateRule, createStringRule } from '../../src/util/option-rules.ts';
import { createOptionsParser, makeNullable, makeRequired, type OptionRules } from '../../src/util/validate-options.ts';
import { isRecord, stringifyArgument, tryParseJson } from '../internal/json.ts';
import { MEMBER_ID_RULE } from './member-registry.ts';

const MAX_PORT = 65_535;

/** The endpoint and metadata of a service instance. */
export interface InstanceDetails<Payload> {
  /** A host name or an IP address. */
  readonly address: string;
  /** The plaintext port. */
  readonly port?: number | undefined;
  /** The TLS port. */
  readonly sslPort?: number | undefined;
  /** Any JSON value except an array, which Curator would read as a class name and a value. Its type is not validated on read. */
  readonly payload?: Payload | undefined;
}

/** One instance of a service. */
export interface ServiceInstance<Payload> extends InstanceDetails<Payload> {
  /** Any string of 1 to 512 characters. */
  readonly id: string;
}

export const parseInstance = createOptionsParser('ServiceInstance', {
  id: MEMBER_ID_RULE,
  address: makeRequired(createStringRule(1)),
  port: makeNullable(createIntegerRule(1, MAX_PORT)),
  sslPort: makeNullable(createIntegerRule(1, MAX_PORT)),
  payload: createPredicateRule<unknown>((value) => !Array.isArray(value), 'a JSON value other than an array'),
} satisfies OptionRules<ServiceInstance<unknown>>);

/** Serialises Curator's `ServiceInstance`, without the fields that older Curator releases would reject. */
export function encodeInstance(
  servicePath: string,
  id: string,
  registeredAtMs: number,
  details: InstanceDetails<unknown>,
): string {
  const { address, port = null, sslPort = null, payload = null } = parseInstance(details, servicePath);
  const fields = {
    name: getNodeName(servicePath),
    id,
    address,
    port,
    sslPort,
    payload,
    registrationTimeUTC: Math.floor(registeredAtMs),
    serviceType: 'DYNAMIC',
    uriSpec: null,
  };
  return stringifyArgument(servicePath, fields, 'payload must be JSON-serialisable', 1);
}

function isPortOrNull(value: unknown): value is number | null {
  return value === null || (Number.isInteger(value) && (value as number) >= 0 && (value as number) <= MAX_PORT);
}

/** Returns undefined unless the znode contains an enabled instance with an address and valid ports. */
export function decodeInstance<Payload>({ data }: Znode): ServiceInstance<Payload> | undefined {
  const fields = tryParseJson(data);
  if (!isRecord(fields)) return undefined;
  const { id, address, port = null, sslPort = null, payload, enabled } = fields;
  if (typeof id !== 'string' || typeof address !== 'string' || enabled === false) return undefined;
  if (!isPortOrNull(port) || !isPortOrNull(sslPort)) return undefined;
  return {
    id,
    address,
    port: port ?? undefined,
    sslPort: sslPort ?? undefined,
    payload: (payload ?? undefined) as Payload,
  };
}
