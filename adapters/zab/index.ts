/**
 * Replication among your own processes with ZooKeeper Atomic Broadcast (ZAB), and its transport and disk interfaces.
 *
 * @module quorate/adapters/zab
 */
export {
  MAX_PEER_FRAME_BYTES,
  type Link,
  type LinkHandler,
  type LinkListener,
  type Transport,
} from '../../src/replication/transport.ts';
export type { Disk, DiskFile, FolderLock } from '../../src/runtime/disk.ts';
export { StorageError } from '../../src/model/storage-error.ts';
export type { ZabOptions } from './options.ts';
export { inProcess } from './transport/in-process.ts';
export { tcp, type TcpOptions, type TcpTlsOptions } from './transport/tcp.ts';
export { seedFolder, zab } from './zab.ts';
