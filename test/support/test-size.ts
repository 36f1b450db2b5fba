import { inject } from 'vitest';

/** Returns `full` under `npm run test:full-size`, and otherwise `small`. The vitest config must list the calling file. */
export const selectTestSize = ({ small, full }) => (inject('isFullSize') ? full : small);
