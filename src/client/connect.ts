import { first, firstValueFrom } from 'rxjs';
import { OPEN_ACL, type Acl } from '../model/acl.ts';
import { BadArgumentsError } from '../model/error-base.ts';
import { ConnectFailedError } from '../model/errors.ts';
import type { Cancel } from '../runtime/clock.ts';
import type { Runtime, RuntimeOptions } from '../runtime/runtime.ts';
import type { ClientTlsOptions } from '../runtime/tls-options.ts';
import { raceWithSignal } from '../util/abort.ts';
import { BOOLEAN_RULE, createIntegerRule, createPredicateRule, RUNTIME_OPTION_RULES } from '../util/option-rules.ts';
import { createOptionsParser, makeNullable, withDefault, type OptionRules } from '../util/validate-options.ts';
import { interruptOnTimeoutOrAbort, WAIT_OPTION_RULES } from '../util/wait-options.ts';
import { createAuthRequests, type Credentials } from './auth.ts';
import { Client } from './client.ts';
import { resolveClientRuntime, resolveTarget, type ResolvedTarget, type Target } from './connection/resolve-target.ts';
import { copyAcl } from './request-builder.ts';
import { ignoreResult } from './results.ts';
import { SessionManager } from './session/session-manager.ts';

const DEFAULT_SESSION_TIMEOUT_MS = 10_000;
const DEFAULT_CONNECT_TIMEOUT_MS = 10_000;
const MAX_SESSION_TIMEOUT_MS = 2 ** 31 - 1;

/** Options of {@link connect}. */
export interface ConnectOptions extends RuntimeOptions {
  /** How long the session, with its locks, outlives an unresponsive client. The server may adjust it. The default is 10 s. */
  readonly sessionTimeoutMs?: number | undefined;
  /**
   * The timeout for opening the first session, after which `connect` rejects with a `ConnectFailedError`. The default
   * is 10 s, plus the adapter's recovery delay if it has one.
   */
  readonly timeoutMs?: number | undefined;
  /**
   * If there is no session after `timeoutMs`, resolves to a `suspended` client that keeps retrying. For a service that
   * can start without the servers, for example from a config centre's local copy.
   */
  readonly allowOffline?: boolean | undefined;
  /** Aborts the attempt. It has no effect once the client is connected. */
  readonly signal?: AbortSignal | undefined;
  /** One or more sets of credentials, sent on every connection. */
  readonly auth?: Credentials | readonly Credentials[] | undefined;
  /** The ACL of znodes that are created without one, recipes' included. The default grants everyone all permissions. */
  readonly acl?: Acl | undefined;
  /**
   * Connects to the servers' secure ports, and verifies their certificates and host names. `true` trusts the public
   * certificate authorities and presents no client certificate.
   */
  readonly tls?: boolean | ClientTlsOptions | undefined;
}

const parseConnectOptions = createOptionsParser('connect', {
  sessionTimeoutMs: withDefault(createIntegerRule(1, MAX_SESSION_TIMEOUT_MS), DEFAULT_SESSION_TIMEOUT_MS),
  ...WAIT_OPTION_RULES,
  allowOffline: withDefault(BOOLEAN_RULE, false),
  auth: withDefault(
    makeNullable((auth) => createAuthRequests(auth as Credentials)),
    [],
  ),
  acl: withDefault((acl) => copyAcl(acl as Acl), OPEN_ACL),
  // The TLS module, which is loaded on demand, validates the fields.
  tls: withDefault(
    createPredicateRule<boolean | ClientTlsOptions>(
      (tls) => typeof tls === 'boolean' || (typeof tls === 'object' && tls !== null),
      'an object or a boolean',
    ),
    false,
  ),
  ...RUNTIME_OPTION_RULES,
} satisfies OptionRules<ConnectOptions>);

/**
 * Opens a session, and returns a client that maintains a session until it is closed.
 *
 * @example
 * await using client = await connect('zk1:2181,zk2:2181,zk3:2181/app');
 */
export function connect(target: Target, options: ConnectOptions = {}): Promise<Client> {
  return connectWithInterceptor((resolvedTarget) => resolvedTarget, target, options);
}

async function createTlsRuntime(runtime: Runtime, target: Target, tls: ClientTlsOptions): Promise<Runtime> {
  if (typeof target !== 'string') {
    throw new BadArgumentsError(
      'connect: tls requires a connection string such as "zk1:2281". An adapter secures its own connections.',
    );
  }
  const { createTlsDialFunction } = await import('../runtime/node/tls/client-tls.ts');
  const { network } = runtime;
  return { ...runtime, network: { listen: network.listen.bind(network), dial: createTlsDialFunction(tls) } };
}

/** Like {@link connect}, but passes the resolved target through `intercept`. The test kit inserts its fault proxy there. */
export async function connectWithInterceptor(
  intercept: (resolvedTarget: ResolvedTarget) => ResolvedTarget,
  target: Target,
  options: ConnectOptions,
): Promise<Client> {
  const { sessionTimeoutMs, signal, allowOffline, auth: authRequests, acl, tls } = parseConnectOptions(options);
  let { timeoutMs = DEFAULT_CONNECT_TIMEOUT_MS } = options;
  let runtime = resolveClientRuntime(target, options);
  if (tls !== false) runtime = await createTlsRuntime(runtime, target, tls === true ? {} : tls);
  const controller = new AbortController();
  const startTimeout = (): Cancel =>
    interruptOnTimeoutOrAbort(runtime.clock, { signal, timeoutMs }, undefined, (reason) => controller.abort(reason));
  let cancelTimeout = startTimeout();
  const targetPromise = resolveTarget(target, runtime).then(intercept);
  let sessionManager: SessionManager | undefined;
  let client: Client | undefined;
  try {
    const resolvedTarget = await raceWithSignal(targetPromise, controller.signal);
    if (options.timeoutMs === undefined && resolvedTarget.recoveryDelayMs) {
      timeoutMs += resolvedTarget.recoveryDelayMs;
      cancelTimeout();
      cancelTimeout = startTimeout();
    }
    sessionManager = new SessionManager(resolvedTarget, sessionTimeoutMs, authRequests);
    client = new Client(resolvedTarget, sessionManager, acl);
    const firstStateChange = firstValueFrom(sessionManager.state$.pipe(first((state) => state !== 'suspended')));
    await raceWithSignal(firstStateChange, controller.signal);
    throwIfMisconfigured(resolvedTarget);
    sessionManager.throwIfClosed();
    return client;
  } catch (error) {
    const hasTimedOut = controller.signal.aborted && signal?.aborted !== true;
    const failures = sessionManager?.failures ?? [
      { address: 'the adapter', reason: 'it did not open before the timeout' },
    ];
    if (hasTimedOut && allowOffline && client !== undefined) {
      runtime.logger.warn({ failures }, 'starting without a session');
      sessionManager?.startOffline();
      return client;
    }
    if (client === undefined) targetPromise.then((resolvedTarget) => resolvedTarget.release()).catch(ignoreResult);
    else await client.close();
    throw hasTimedOut ? new ConnectFailedError(timeoutMs, failures) : error;
  } finally {
    cancelTimeout();
  }
}

/** An adapter can find a wrong setting after it has opened, and a `ClosedError` would hide that cause. */
function throwIfMisconfigured({ lifetime$ }: ResolvedTarget): void {
  let failure: unknown;
  lifetime$.subscribe({ error: (error: unknown) => (failure = error) }).unsubscribe();
  if (failure instanceof BadArgumentsError) throw failure;
}
