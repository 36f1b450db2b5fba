import { dirname } from 'node:path/posix';
import { inspect, isDeepStrictEqual } from 'node:util';
import { OPEN_ACL } from './scripts.ts';

const formatValue = (value) =>
  inspect(value, { depth: null, breakLength: Infinity, compact: true, maxStringLength: 40 });
const SHRINK_TIMEOUT_MS = 30_000;
let scriptCount = 0;

/**
 * Runs `script` on both servers in lockstep, and yields each step with the frames that each server's clients received.
 */
export async function* runOnBothServers({ drivers }, script) {
  const runStep = (step) => Promise.all(drivers.map((driver) => driver.runStep(step)));
  // Script roots are spread over buckets, to keep child lists short.
  const bucketPath = `/s${Math.floor(++scriptCount / 100)}`;
  const rootPath = `${bucketPath}/${scriptCount}/home`;
  const create = (path) => ({ op: 'create', path, data: '', acl: OPEN_ACL, flags: 0 });
  try {
    await runStep({
      client: 'setup',
      requests: [...[bucketPath, dirname(rootPath), rootPath].map(create), { op: 'closeSession' }],
    });
    for (const step of script) {
      yield [step, ...(await runStep(JSON.parse(JSON.stringify(step).replaceAll('"~', `"${rootPath}`))))];
    }
  } finally {
    await Promise.all(drivers.map((driver) => driver.reset()));
  }
}

/** Describes the first step after which a client received different frames from the two servers, if there is one. */
export async function findFirstDifference(servers, script, maskFrame = (frame) => frame) {
  const stepLog = [];
  for await (const [step, ...framesByServer] of runOnBothServers(servers, script)) {
    stepLog.push(formatValue(step));
    for (const client of Object.keys(framesByServer[0])) {
      const [apache, quorate] = framesByServer.map((framesByClient) => {
        const frames = framesByClient[client].map(maskFrame);
        // A session's ephemerals are deleted in unspecified order.
        return step.requests?.at(-1)?.op === 'closeSession' ? frames.map(formatValue).sort() : frames;
      });
      const frameIndex = [...apache, undefined].findIndex((frame, index) => !isDeepStrictEqual(frame, quorate[index]));
      if (frameIndex < 0) continue;
      const frames = [`Apache:  ${formatValue(apache[frameIndex])}`, `quorate: ${formatValue(quorate[frameIndex])}`];
      return ['After', ...stepLog, `frame ${frameIndex} to client ${client} was`, ...frames].join('\n');
    }
  }
}

/** Shrinks `script` to a near-minimal one that still differs, and returns `findDifference` of that. */
export async function shrinkDifference(script, findDifference) {
  let difference = await findDifference(script);
  if (difference === undefined) return undefined;
  const splitStep = (step) => step.requests?.map((request) => ({ ...step, requests: [request] })) ?? [step];
  const deadlineMs = Date.now() + SHRINK_TIMEOUT_MS;
  const tryCandidate = async (candidate) => {
    if (Date.now() > deadlineMs) return;
    const found = await findDifference(candidate);
    if (found !== undefined) [script, difference] = [candidate, found];
  };
  await tryCandidate(script.flatMap(splitStep));
  for (let size = script.length >> 1; size > 0; size >>= 1) {
    for (let end = script.length; end > 0; end -= size)
      await tryCandidate(script.toSpliced(Math.max(0, end - size), size));
  }
  return difference;
}
