// The latency from publishing a release to its arrival in every subscribed session.
import { setTimeout as delay } from 'node:timers/promises';
import { connect } from 'quorate';
import { configCentre } from 'quorate/recipes';
import { z } from 'zod';

const flags = Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`feature-${index}`, index % 2 === 0]));
const configOptions = {
  schema: z.object({ round: z.number(), flags: z.record(z.string(), z.boolean()) }),
  defaults: { round: -1, flags },
};

/** For each release, the milliseconds from the call of `publish` until the last of `sessions` has the value. */
export async function measureReleaseTimesMs({ servers }, sessions, releases) {
  const clients = [];
  const openConfig = async (instance) => {
    clients.push(await connect(servers[clients.length % servers.length].address));
    return configCentre(clients.at(-1), '/config/bench', { ...configOptions, instance });
  };
  const publisher = await openConfig(false);
  await publisher.publish({ round: 0, flags });
  let onArrival;
  for (let index = 0; index < sessions; index++) {
    (await openConfig(`subscriber-${index}`)).value$.subscribe(() => onArrival?.());
  }
  const timesMs = [];
  for (let round = 1; round <= releases; round++) {
    // Lets the instances finish reporting the previous release, and varies the phase relative to pings.
    await delay(1300);
    let arrivals = 0;
    const allArrived = new Promise(
      (resolve) => (onArrival = () => ++arrivals === sessions && resolve(performance.now())),
    );
    const startMs = performance.now();
    const [endMs] = await Promise.all([allArrived, publisher.publish({ round, flags })]);
    timesMs.push(endMs - startMs);
  }
  await Promise.all(clients.map((client) => client.close()));
  return timesMs;
}
