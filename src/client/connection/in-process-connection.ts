import type { Connection, ConnectionListener, Handshake } from '../../model/connection.ts';
import { Fifo } from '../../util/fifo.ts';
import type { Request } from '../../model/request.ts';
import type { OperationResult, ReadResult, Result } from '../../model/result.ts';
import { toStat, type Stat, type StatSource } from '../../model/stat.ts';
import type { Replica } from '../../replica/replica.ts';
import { getDeliveryBudget, type DeliveryBudget } from './delivery-budget.ts';

function convertOperationResult(result: OperationResult<StatSource>): OperationResult<Stat> {
  if (result.kind === 'done') return result;
  if (result.kind === 'stat') return { kind: 'stat', stat: toStat(result.stat) };
  return { kind: 'created', path: result.path, stat: result.stat && toStat(result.stat) };
}

/** Converts the tree's nodes in `result` to `Stat` objects. */
function convertResult(result: Result<StatSource>): Result<Stat> {
  switch (result.kind) {
    case 'error':
    case 'multiError':
    case 'count':
    case 'principals':
      return result;
    case 'data':
      return { kind: 'data', data: result.data, stat: toStat(result.stat) };
    case 'children':
      return { kind: 'children', names: result.names, stat: result.stat && toStat(result.stat) };
    case 'acl':
      return { kind: 'acl', acl: result.acl, stat: toStat(result.stat) };
    case 'multi':
      return { kind: 'multi', results: result.results.map(convertOperationResult) };
    case 'multiRead':
    case 'changes':
      return { ...result, results: result.results.map(convertResult) as ReadResult<Stat>[] };
    default:
      return convertOperationResult(result);
  }
}

/** A connection to a replica in this process. It delivers in a microtask, so that application code never runs on the replica's call stack. */
export class InProcessConnection<Tag> implements Connection<Tag> {
  readonly #deliveries = new Fifo<() => void>();
  readonly #replicaConnection: Connection<Tag>;
  readonly #budget: DeliveryBudget;
  #isScheduled = false;
  #isClosed = false;

  constructor(replica: Replica, handshake: Handshake, listener: ConnectionListener<Tag, Stat>) {
    this.#budget = getDeliveryBudget(replica);
    this.#replicaConnection = replica.openConnection<Tag>(handshake, {
      onOpen: (grant) => this.#enqueueDelivery(() => listener.onOpen(grant)),
      onReply: (tag, result, zxid) => this.#enqueueDelivery(() => listener.onReply(tag, convertResult(result), zxid)),
      onEvent: (event, zxid) => this.#enqueueDelivery(() => listener.onEvent(event, zxid)),
      onClose: (reason, isExpired) => this.#enqueueDelivery(() => listener.onClose(reason, isExpired)),
    });
  }

  send(request: Request, tag: Tag): void {
    this.#replicaConnection.send(request, tag);
  }

  close(): void {
    this.#isClosed = true;
    this.#replicaConnection.close();
  }

  #enqueueDelivery(delivery: () => void): void {
    this.#deliveries.push(delivery);
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    this.#budget.schedule(this.#drainDeliveries);
  }

  /** Runs all queued deliveries, so that no backlog builds up. Those that they cause wait for the next drain. */
  readonly #drainDeliveries = (): void => {
    const deliveryCount = this.#deliveries.length;
    for (let index = 0; index < deliveryCount && !this.#isClosed; index++) this.#deliveries.shift()?.();
    this.#budget.consume(deliveryCount);
    this.#isScheduled = this.#deliveries.length > 0 && !this.#isClosed;
    if (this.#isScheduled) this.#budget.schedule(this.#drainDeliveries);
  };
}
