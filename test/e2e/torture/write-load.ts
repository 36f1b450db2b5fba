import { getNowMs } from './history.ts';

const DATA = 'x'.repeat(100);

/** A closed-loop write load, for the scenarios without faults. Any error fails the run. */
export class WriteLoad {
  writeCount = 0;
  maxLatencyMs = 0;
  #isStopping = false;
  #writeLoops;

  /** Starts `concurrency` loops for each client. Each loop has its own znode and one write in flight. */
  static async start(clients, concurrency) {
    const load = new WriteLoad();
    const loopClients = clients.flatMap((client) => Array(concurrency).fill(client));
    const paths = await Promise.all(loopClients.map((client, index) => client.create(`/loop-${index}`)));
    load.#writeLoops = Promise.all(loopClients.map((client, index) => load.#runWriteLoop(client, paths[index])));
    return load;
  }

  async stop() {
    this.#isStopping = true;
    await this.#writeLoops;
  }

  async #runWriteLoop(client, path) {
    // The expected version turns a lost or duplicated write into an error.
    for (let version = 0; !this.#isStopping; version++) {
      const startMs = getNowMs();
      await client.set(path, DATA, { version });
      this.maxLatencyMs = Math.max(this.maxLatencyMs, getNowMs() - startMs);
      this.writeCount++;
    }
  }
}
