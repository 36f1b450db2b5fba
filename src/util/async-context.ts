import { AsyncResource } from 'node:async_hooks';
import { Observable } from 'rxjs';

const RESOURCE_TYPE = 'quorate';
// Node has no API for an empty context. This module is loaded with the library, before any request uses it.
const rootScope = new AsyncResource(RESOURCE_TYPE);

/**
 * Runs `task` outside the caller's `AsyncLocalStorage` context. A timer, socket or loop keeps the context in which it
 * was created, so one that outlives a request would retain that request's store, and expose it to unrelated callbacks.
 */
export function runInRootContext<T>(task: () => T): T {
  return rootScope.runInAsyncScope(task);
}

/** Binds `handler` to the caller's context. Each call starts from that context, even after an `enterWith`. */
export function bindToCurrentContext<Args extends unknown[], T>(handler: (...args: Args) => T): (...args: Args) => T {
  const scope = new AsyncResource(RESOURCE_TYPE);
  return (...args) => scope.runInAsyncScope(handler, undefined, ...args);
}

/** An operator that notifies each subscriber in the context in which it subscribed. Apply it last. */
export function emitInSubscriberContext<T>(source: Observable<T>): Observable<T> {
  return new Observable((subscriber) => {
    const scope = new AsyncResource(RESOURCE_TYPE);
    return source.subscribe({
      next: (value) => scope.runInAsyncScope(() => subscriber.next(value)),
      error: (error: unknown) => scope.runInAsyncScope(() => subscriber.error(error)),
      complete: () => scope.runInAsyncScope(() => subscriber.complete()),
    });
  });
}

/** An operator for a shared `source`, which must not retain the context of its first subscriber. */
export function subscribeInRootContext<T>(source: Observable<T>): Observable<T> {
  return new Observable((subscriber) => runInRootContext(() => source.subscribe(subscriber)));
}
