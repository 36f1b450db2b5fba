import { describeBackend } from '../contract/index.ts';
import { startApacheZooKeeper } from './apache-zookeeper.ts';

describeBackend('Apache ZooKeeper', startApacheZooKeeper);
