// Sends the same requests to quorate and to Apache ZooKeeper, and compares every reply and event.
// SEEDS=100-999 runs other scripts. ZOOKEEPER_CLASSPATH selects the jars of another release.
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { findFirstDifference, runOnBothServers, shrinkDifference } from './differential/compare.ts';
import { createFrameMask, DIFFERENCES, excludeKnownDifferences } from './differential/differences.ts';
import { OPERATIONS } from './differential/protocol.ts';
import { OPEN_ACL, readableAclScripts, restrictedAclScripts } from './differential/scripts.ts';
import { useServers } from './differential/servers.ts';

const [firstSeed, lastSeed = firstSeed] = (process.env.SEEDS ?? '0-39').split('-').map(Number);
const NEVER_MS = 2 ** 31 - 1;
const ERROR_CODES = [-5, -6, -8, -101, -102, -103, -108, -110, -111, -114, -115, -121, -123];
const EVENTS = ['created', 'deleted', 'dataChanged', 'childrenChanged'];

const getApplicableDifferences = (servers) =>
  DIFFERENCES.filter(({ release }) => [undefined, servers.release].includes(release));

describe('without container and TTL expiry', () => {
  const servers = useServers(NEVER_MS);

  test(
    'random scripts get the same replies and events',
    { timeout: 120_000 + 5000 * (lastSeed - firstSeed) },
    async () => {
      const differences = getApplicableDifferences(servers);
      const coveredCases = new Set();
      const maskFrame = (frame) => {
        coveredCases.add(frame.event ?? (frame.error || frame.op));
        return createFrameMask(differences)(frame);
      };
      for (let seed = firstSeed; seed <= lastSeed; seed++) {
        const hasRestrictedAcls = seed % 2 === 1;
        const [script] = await fc.sample(hasRestrictedAcls ? restrictedAclScripts : readableAclScripts, {
          seed,
          numRuns: 1,
          unbiased: true,
        });
        const findDifference = (steps) =>
          findFirstDifference(servers, excludeKnownDifferences(differences, steps, hasRestrictedAcls), maskFrame);
        expect(await shrinkDifference(script, findDifference), `SEEDS=${seed}`).toBeUndefined();
      }
      // Scripts whose requests all fail would also match, so require coverage. These four never succeed standalone.
      const operations = Object.keys(OPERATIONS).filter(
        (op) => !['check', 'reconfig', 'unknown', 'error'].includes(op),
      );
      const uncoveredCases = [...operations, ...ERROR_CODES, ...EVENTS].filter((name) => !coveredCases.has(name));
      if (process.env.SEEDS === undefined) expect(uncoveredCases).toEqual([]);
    },
  );

  test.each(DIFFERENCES.filter(({ example }) => example))('unlike ZooKeeper, $description', async (difference) => {
    const known = getApplicableDifferences(servers);
    const others = known.filter((other) => other !== difference);
    const report = await findFirstDifference(servers, difference.example, createFrameMask(others));
    expect(report !== undefined, report).toBe(known.includes(difference));
  });
});

describe('with frequent container and TTL expiry checks', () => {
  const servers = useServers(50);

  test('the same containers and TTL znodes are deleted, with the same events', async () => {
    const create = (op, name, flags, ttl) => ({ op, path: `~/${name}`, data: '', acl: OPEN_ACL, flags, ttl });
    const createContainer = (name) => create('createContainer', name, 4);
    const createTtl = (name, ms) => create('createTtl', name, 5, ms);
    const createChild = (name) => create('create', `${name}/child`, 0);
    const entries = [
      createContainer('unused'),
      createContainer('full'),
      createChild('full'),
      createTtl('unexpired', 3_600_000),
      createTtl('parent', 1),
      createChild('parent'),
      createContainer('outer'),
      createContainer('outer/inner'),
      createTtl('outer/inner/leaf', 1),
    ];
    const requests = [
      { op: 'addWatch', path: '~', mode: 1 },
      { op: 'multi', entries },
    ];
    const listing = { client: 0, requests: [{ op: 'getChildren', path: '~', watch: false }] };
    const frames = [[], []];
    const getLastListing = (serverFrames) => serverFrames.findLast(({ names }) => names)?.names;
    function* generateSteps() {
      yield { client: 0, requests };
      while (frames.some((serverFrames) => getLastListing(serverFrames)?.includes('outer') ?? true)) yield listing;
    }
    for await (const [, ...framesByServer] of runOnBothServers(servers, generateSteps())) {
      for (const [index, serverFrames] of framesByServer.entries()) frames[index].push(...serverFrames[0]);
    }
    const [apache, quorate] = frames.map((serverFrames) => ({
      events: serverFrames.filter(({ event }) => event).map(({ event, path }) => `${event} ${path}`),
      remainingNames: getLastListing(serverFrames),
    }));
    expect(quorate).toEqual(apache);
    expect(quorate.remainingNames).toEqual(['full', 'parent', 'unexpired', 'unused']);
  });
});
