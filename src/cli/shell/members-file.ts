import { Properties, readTextFile } from '../../server/config/properties.ts';

/** Reads the server lines of a dynamic configuration file, for `reconfig`. Omits the `version` line. */
export async function readMembersFile(file: string): Promise<string[]> {
  const properties = new Properties();
  properties.load(await readTextFile(file, 'the members file'));
  return properties.keys.filter((key) => key !== 'version').map((key) => `${key}=${properties.getString(key) ?? ''}`);
}
