import { DONE } from '../model/result.ts';
import type { ActionResult, Effect, RequestCommand, StampedAction } from './command.ts';
import { executeQuery } from './reads.ts';
import { attachSession, closeSession, expireSession, renewSessions, validateSession } from './sessions.ts';
import { TreeTransaction } from './tree-transaction.ts';
import type { Tree } from './tree.ts';
import { applyMulti, applyOperation, deleteExpiredNodes, setAcl, setConfigData } from './writes.ts';

export interface ApplyResult {
  readonly tree: Tree;
  readonly effects: readonly Effect[];
}

/**
 * Applies `batch`. The function is pure and total: `tree` is not modified, and a failed command gives an error result.
 */
export function apply(tree: Tree, batch: readonly StampedAction[]): ApplyResult {
  const transaction = new TreeTransaction(tree);
  for (const { stamp, action } of batch) {
    transaction.stamp = stamp;
    const result = applyAction(transaction, action);
    transaction.effects.push(result);
  }
  return { tree: transaction.commit(), effects: transaction.effects };
}

function applyAction(transaction: TreeTransaction, action: StampedAction['action']): ActionResult {
  switch (action.kind) {
    case 'request':
      return applyRequest(transaction, action);
    case 'query':
      return executeQuery(transaction, action.request, action.caller);
    case 'attach':
      return attachSession(transaction, action);
    case 'expire':
      return expireSession(transaction, action.session, action.lastRenewal);
    case 'heartbeat':
      renewSessions(transaction, action.sessions);
      return DONE;
    case 'deleteExpired':
      deleteExpiredNodes(transaction, action.paths);
      return DONE;
    case 'setConfig':
      setConfigData(transaction, action.data);
      return DONE;
    case 'setMaxBytes':
      transaction.maxBytes = action.maxBytes;
      return DONE;
  }
}

function applyRequest(transaction: TreeTransaction, command: RequestCommand): ActionResult {
  const caller = validateSession(transaction, command);
  if ('kind' in caller) return caller;
  const { request } = command;
  transaction.skipsAnyVersion = command.skipsAnyVersion === true;
  switch (request.op) {
    case 'set':
    case 'create':
    case 'delete':
      return applyOperation(transaction, request, caller);
    case 'multi':
      return applyMulti(transaction, request.operations, caller);
    case 'setAcl':
      return setAcl(transaction, request, caller);
    case 'sync':
      return DONE;
    case 'closeSession':
      return closeSession(transaction, command.session);
  }
}
