import { createMntrReport } from './mntr-metrics.ts';
import { getServerMode, type MetricsSource, type ServerState } from './server-state.ts';

export interface HttpResponse {
  readonly status: number;
  readonly contentType: string;
  readonly body: string;
}

type AdminCommand = (state: ServerState) => object | Promise<object>;

const NOT_SERVING = 'This ZooKeeper instance is not currently serving requests';

const getLeaderStatus: AdminCommand = ({ replica }) => ({ is_leader: replica.status === 'leading' });

/** The ZooKeeper admin commands that probes and collectors use, by name and alias. None exposes a znode path. */
const COMMANDS = new Map<string, readonly [name: string, run: AdminCommand]>([
  ['ruok', ['ruok', () => ({})]],
  ['mntr', ['monitor', createMntrReport]],
  ['monitor', ['monitor', createMntrReport]],
  ['isro', ['is_read_only', () => ({ read_only: false })]],
  ['is_read_only', ['is_read_only', () => ({ read_only: false })]],
  ['lead', ['leader', getLeaderStatus]],
  ['leader', ['leader', getLeaderStatus]],
]);

/** Creates a plain text response, with a final newline. */
export function createTextResponse(status: number, text: string): HttpResponse {
  return { status, contentType: 'text/plain; charset=utf-8', body: `${text}\n` };
}

/** As in ZooKeeper, a server without a quorum reports the error in the body, with status 200. */
async function runAdminCommand(
  command: string,
  run: AdminCommand,
  servingState: ServerState | undefined,
): Promise<HttpResponse> {
  const result = servingState
    ? { ...(await run(servingState)), command, error: null }
    : { command, error: NOT_SERVING };
  return { status: 200, contentType: 'application/json', body: `${JSON.stringify(result, undefined, 2)}\n` };
}

/** Routes a request to the admin port. The response never echoes any part of the request. */
export async function handleAdminRequest(
  method: string | undefined,
  path: string,
  source: MetricsSource,
  commandPath: string | undefined,
): Promise<HttpResponse> {
  if (method !== 'GET' && method !== 'HEAD') return createTextResponse(405, 'Only GET and HEAD are allowed');
  const { state } = source;
  const servingState = state?.replica.status === 'unavailable' ? undefined : state;
  if (path === '/livez') return createTextResponse(200, 'alive');
  if (path === '/readyz') {
    return servingState
      ? createTextResponse(200, getServerMode(servingState.replica))
      : createTextResponse(503, state ? 'no quorum' : 'starting');
  }
  if (path === '/metrics') {
    // Imported at the first scrape, so that the Prometheus client does not delay start-up.
    const { renderMetrics } = await import('./prometheus-metrics.ts');
    return { status: 200, ...(await renderMetrics(source)) };
  }
  const isCommand = commandPath !== undefined && path.startsWith(`${commandPath}/`);
  const command = isCommand ? COMMANDS.get(path.slice(commandPath.length + 1)) : undefined;
  if (command) return runAdminCommand(...command, servingState);
  const commands = commandPath === undefined ? [] : [...COMMANDS.keys()].map((name) => `${commandPath}/${name}`);
  return createTextResponse(path === '/' ? 200 : 404, ['/metrics', '/livez', '/readyz', ...commands].join('\n'));
}
