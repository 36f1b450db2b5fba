import type { ReplicationAdapter } from '../../src/replication/adapter.ts';
import { Driver } from './driver.ts';
import { resolveSettings, type ZabOptions } from './options.ts';

/** Like `zab`, for an ensemble whose data is deleted when it stops. As with `memory()`, its first epoch is 1 and no hold waits. */
export function createTemporaryZab(options: ZabOptions): ReplicationAdapter {
  return {
    open: async (sink, runtime) =>
      new Driver({ ...resolveSettings(options), usesClockEpoch: false }, sink, runtime).open(),
  };
}
