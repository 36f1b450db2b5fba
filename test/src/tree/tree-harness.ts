import { CommitStamp } from '../../../src/model/zxid.ts';
import { apply } from '../../../src/tree/apply.ts';
import { createInitialTree } from '../../../src/tree/initial-tree.ts';

/** A tree with one open session. Each call applies one command, and returns its result. */
export class TreeHarness {
  tree = createInitialTree();
  session = this.applyCommand({ kind: 'attach', attachId: '', session: 0, passwordHash: '', timeoutMs: 1000 }).session
    .id;

  applyCommand(action) {
    const { tree, effects } = apply(this.tree, [
      { stamp: new CommitStamp(1, this.tree.stamp.counter + 1, 1000), action: { identities: [], ...action } },
    ]);
    this.tree = tree;
    return effects.at(-1);
  }

  send(request) {
    return this.applyCommand({ kind: 'request', session: this.session, connectionEpoch: 0, identities: [], request });
  }

  patchNode(path, fields) {
    const nodes = this.tree.nodes.edit();
    nodes.set(path, { ...nodes.get(path), ...fields });
    this.tree = { ...this.tree, nodes: nodes.finish() };
  }
}
