import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { connect } from 'quorate';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { allocatePorts } from '../../../docs/examples/tour/ports.ts';
import { loadZooCfg } from '../../../src/server/config/zoo-cfg.ts';
import { SECRET } from '../../adapters/zab/transport/support.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';
import { startConfiguredServer } from './start-configured-server.ts';

const page = readFileSync(new URL('../../../docs/operations.md', import.meta.url), 'utf8');
const objects = parseAllDocuments(/^```yaml\n(apiVersion.*?)^```$/ms.exec(page)[1]).map((document) => document.toJS());
const findObject = (kind, name) =>
  objects.find((document) => document.kind === kind && (!name || document.metadata.name === name));
const { metadata, spec } = findObject('StatefulSet');
const { containers, volumes } = spec.template.spec;
const [container] = containers;
const pods = Array.from({ length: spec.replicas }, (_, ordinal) => `${metadata.name}-${ordinal}`);
const getContainerPort = (name) => container.ports.find((port) => port.name === name).containerPort;

/** Recreates a pod's volumes in a temporary directory, runs its start-up script without the server, and loads the zoo.cfg. */
async function loadPodConfig(pod) {
  const root = await createTempDirectory();
  const rewriteMountPaths = (text) =>
    container.volumeMounts.reduce(
      (rewritten, { mountPath }) => rewritten.replaceAll(mountPath, root + mountPath),
      text,
    );
  for (const { name, mountPath } of container.volumeMounts) {
    const { configMap, secret } = volumes.find((volume) => volume.name === name) ?? {};
    const files = configMap ? findObject('ConfigMap', configMap.name).data : secret ? { secret: SECRET } : {};
    await mkdir(root + mountPath, { recursive: true });
    for (const [file, text] of Object.entries(files))
      await writeFile(join(root, mountPath, file), rewriteMountPaths(text));
  }
  const [shell, ...args] = container.command.map((arg) =>
    rewriteMountPaths(arg).replace('exec quorate server', 'echo'),
  );
  const { name } = container.env.find(({ valueFrom }) => valueFrom?.fieldRef.fieldPath === 'metadata.name');
  return loadZooCfg(execFileSync(shell, args, { env: { [name]: pod }, encoding: 'utf8' }).trim());
}

test('the pods start in parallel, and can resolve each other before they are ready', async () => {
  const { labels } = spec.template.metadata;
  expect(spec).toMatchObject({ podManagementPolicy: 'Parallel', selector: { matchLabels: labels } });
  const peers = findObject('Service', spec.serviceName);
  expect(peers.spec).toMatchObject({ clusterIP: 'None', publishNotReadyAddresses: true, selector: labels });
  for (const [ordinal, pod] of pods.entries()) {
    const { id, members, ...config } = await loadPodConfig(pod);
    expect(id).toBe(ordinal + 1);
    expect(Object.keys(members)).toHaveLength(spec.replicas);
    expect(members[id].address).toBe(`${pod}.${spec.serviceName}:${getContainerPort('peer')}`);
    expect(config).toMatchObject({
      peerSecret: SECRET,
      listensOnAllAddresses: true,
      serve: { host: '0.0.0.0', port: getContainerPort('client') },
      admin: [{ host: '0.0.0.0', port: getContainerPort(container.readinessProbe.httpGet.port) }],
      unusedKeys: [],
    });
  }
});

test("on loopback, the manifest's servers form an ensemble, are ready only with a quorum, and appear in the leader's mntr", async () => {
  const ports = await allocatePorts(pods.length);
  const startPod = async (pod) => {
    const config = await loadPodConfig(pod);
    const members = Object.keys(config.members).map((id) => [id, `127.0.0.1:${ports[id - 1]}`]);
    const local = { host: '127.0.0.1', port: 0 };
    return startConfiguredServer({
      ...config,
      members: Object.fromEntries(members),
      listensOnAllAddresses: false,
      serve: { ...config.serve, ...local },
      admin: [{ ...config.admin[0], ...local }],
    });
  };
  const getProbeStatus = async (server, kind) => (await server.get(container[kind].httpGet.path)).status;

  const servers = [await startPod(pods[0])];
  expect(await getProbeStatus(servers[0], 'livenessProbe')).toBe(200);
  expect(await getProbeStatus(servers[0], 'readinessProbe')).toBe(503);
  servers.push(...(await Promise.all(pods.slice(1).map(startPod))));
  for (const server of servers) await expect.poll(() => getProbeStatus(server, 'readinessProbe')).toBe(200);
  const client = await connect(servers.map(({ address }) => address).join(','));
  expect(await client.create('/formed')).toBe('/formed');
  await client.close();

  const reports = await Promise.all(servers.map((server) => server.sendCommand('mntr')));
  const leader = servers[reports.findIndex((report) => report.includes('zk_server_state\tleader'))];
  const followers = servers.filter((server) => server !== leader);
  expect(await leader.sendCommand('mntr')).toContain(
    'zk_learners\t2\nzk_synced_followers\t2\nzk_synced_observers\t0\n',
  );
  await followers[0].stop();
  await expect.poll(() => leader.sendCommand('mntr')).toContain('zk_learners\t1\nzk_synced_followers\t1\n');
  await followers[1].stop();
  await expect.poll(() => getProbeStatus(leader, 'readinessProbe')).toBe(503);
  expect(await getProbeStatus(leader, 'livenessProbe')).toBe(200);
});
