import { NoAuthError, NoNodeError, type Client } from 'quorate';
import { joinPath } from '../../src/model/path.ts';
import { ignoreErrors } from '../internal/errors.ts';
import { getChildrenOrEmpty } from '../internal/znodes.ts';
import { isLabels } from './config-json.ts';
import type { ConfigInstance } from './types.ts';
import { decodeFields, getInstancesPath, isReleaseNumber } from './znode-format.ts';

function tryDecodeReport(path: string, text: string): ConfigInstance | undefined {
  try {
    const { instance, labels, release, isRejecting } = decodeFields(path, text);
    const isReport = typeof instance === 'string' && isLabels(labels) && isReleaseNumber(release);
    return isReport ? { instance, labels, release, isRejecting: isRejecting === true } : undefined;
  } catch {
    return undefined;
  }
}

/** Reads the instance reports of a layer. Skips invalid and unreadable znodes, so that one can't hide the others. */
export async function readInstances(client: Client, path: string, signal: AbortSignal): Promise<ConfigInstance[]> {
  const parentPath = getInstancesPath(path);
  const names = await getChildrenOrEmpty(client, parentPath, signal);
  const znodes = await Promise.all(
    names.map((name) =>
      client.get(joinPath(parentPath, name), { signal }).catch(ignoreErrors(NoNodeError, NoAuthError)),
    ),
  );
  const reports = znodes.flatMap((znode) => (znode && tryDecodeReport(parentPath, znode.data.toString())) ?? []);
  return reports.sort((a, b) => a.instance.localeCompare(b.instance, 'en'));
}
