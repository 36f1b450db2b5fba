import { afterAll, beforeAll } from 'vitest';
import { createCommandRunner } from '../src/cli/support.ts';
import { defineCommandTests } from '../src/cli/zkcli-suite.ts';
import { startApacheZooKeeper } from './apache-zookeeper.ts';

let zookeeper;
let count = 0;
beforeAll(async () => (zookeeper = await startApacheZooKeeper()));
afterAll(() => zookeeper?.stop());

defineCommandTests(async () => {
  const [hosts] = zookeeper.targets;
  const chroot = await (await createCommandRunner(hosts)).client.create(`/test-${count++}`);
  return createCommandRunner(hosts + chroot);
});
