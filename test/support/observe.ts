import { filter, firstValueFrom } from 'rxjs';

/** Subscribes to `observable`, and records its values (mapped by `project`), its error and its completion. */
export function recordEmissions(observable, project = (value) => value) {
  const recording = { values: [], error: undefined, isComplete: false, last: () => recording.values.at(-1) };
  const subscription = observable.subscribe({
    next: (value) => recording.values.push(project(value)),
    error: (error) => (recording.error = error),
    complete: () => (recording.isComplete = true),
  });
  return Object.assign(recording, { stop: () => subscription.unsubscribe() });
}

/** Resolves once `client` is in `expectedState`. */
export function waitForState(client, expectedState) {
  return firstValueFrom(client.state$.pipe(filter((state) => state === expectedState)));
}

/**
 * Resolves to the rejection reason of `promise`, or to `{ code: 'DID_NOT_FAIL', value }`. Call it before the promise
 * can reject, so that the rejection is never unhandled.
 */
export function captureError(promise) {
  return promise.then(
    (value) => ({ code: 'DID_NOT_FAIL', value }),
    (error) => error,
  );
}

export const getText = (znode) => znode?.data.toString();
