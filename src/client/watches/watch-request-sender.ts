import type { Request } from '../../model/request.ts';
import type { Result } from '../../model/result.ts';
import type { Stat } from '../../model/stat.ts';
import { InternalRequest } from '../session/pending-request.ts';
import type { RequestQueue } from '../session/request-queue.ts';

/** Sends the requests of each watched path in order, because each may set, replace or remove its server-side watch. */
export class WatchRequestSender {
  readonly #requestQueue: RequestQueue;
  /** The unanswered requests that could not be sent at once, by watched path, oldest first. */
  readonly #delayedRequests = new Map<string, Set<InternalRequest>>();

  constructor(requestQueue: RequestQueue) {
    this.#requestQueue = requestQueue;
  }

  submit(serverPath: string, request: Request, onResult: (result: Result<Stat>) => void): void {
    const pending: InternalRequest = new InternalRequest(request, (result) => {
      const requests = this.#delayedRequests.get(serverPath);
      if (requests?.delete(pending) && requests.size === 0) this.#delayedRequests.delete(serverPath);
      onResult(result);
    });
    this.#requestQueue.submit(pending);
    if (pending.phase !== 'queued') return;
    this.#delayedRequests.set(serverPath, (this.#delayedRequests.get(serverPath) ?? new Set()).add(pending));
  }

  /** Sends the queued requests of `serverPath`, and then `request`, ahead of the rest of the queue. */
  sendPriorityRequest(serverPath: string, request: Request, onResult: (result: Result<Stat>) => void): void {
    for (const pending of this.#delayedRequests.get(serverPath) ?? []) {
      if (pending.phase !== 'queued') continue;
      pending.fail();
      this.#requestQueue.sendPriorityRequest(new InternalRequest(pending.request, pending.onResult));
    }
    this.#delayedRequests.delete(serverPath);
    this.#requestQueue.sendPriorityRequest(new InternalRequest(request, onResult));
  }

  /** Called when the connection is lost, which drops its requests. */
  clear(): void {
    this.#delayedRequests.clear();
  }
}
