import { BadArgumentsError } from '../../model/error-base.ts';
import type { Properties } from './properties.ts';

/** The settings of one HTTP monitoring port. */
export interface AdminPortConfig {
  /** Undefined means loopback. */
  readonly host: string | undefined;
  readonly port: number;
  /** Whether `port` is the default. If so, a free port is used when it is in use. */
  readonly isDefault: boolean;
  /** The zoo.cfg keys that set the host and the port, for error messages. */
  readonly keys: { readonly host: string; readonly port: string };
  /** The URL prefix of ZooKeeper's admin commands, if this port serves them. */
  readonly commandPath?: string;
}

function readAdminPort(properties: Properties, keys: AdminPortConfig['keys'], defaultPort: number): AdminPortConfig {
  const port = properties.getInteger(keys.port, 0, 65_535);
  return { host: properties.getHost(keys.host), port: port ?? defaultPort, isDefault: port === undefined, keys };
}

/** Reads the ports of ZooKeeper's AdminServer and Prometheus metrics provider, with ZooKeeper's defaults. */
export function readAdminPorts(properties: Properties): AdminPortConfig[] {
  const ports: AdminPortConfig[] = [];
  if (properties.getBoolean('admin.enableServer') ?? true) {
    const commandPath = properties.getString('admin.commandURL') ?? '/commands';
    if (!commandPath.startsWith('/')) throw new BadArgumentsError('admin.commandURL must begin with a slash.');
    const port = readAdminPort(properties, { host: 'admin.serverAddress', port: 'admin.serverPort' }, 8080);
    ports.push({ ...port, commandPath: commandPath.replace(/\/$/, '') });
  }
  if (properties.getString('metricsProvider.className')?.endsWith('.PrometheusMetricsProvider')) {
    ports.push(readAdminPort(properties, { host: 'metricsProvider.httpHost', port: 'metricsProvider.httpPort' }, 7000));
  } else {
    properties.markUnused('metricsProvider.className');
  }
  return ports;
}
