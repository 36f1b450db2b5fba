import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A loopback TCP proxy with one listener for each ordered pair of servers, and a fault setting for each direction. */
export class PeerProxy {
  /** `stall` or `reset`, keyed by direction. */
  #faults = new Map();
  #listeners = [];
  /** For each direction of each connection, the function that applies the current fault and forwards buffered data. */
  #pipeUpdaters = new Set();

  /** Returns the address through which `from` reaches the server `to`, which listens on `port`. */
  async addRoute(from, to, port) {
    const listener = createServer({ noDelay: true, allowHalfOpen: true }, (inbound) => {
      const outbound = connect({ port, host: '127.0.0.1', noDelay: true, allowHalfOpen: true });
      this.#pipe(`${from}>${to}`, inbound, outbound);
      this.#pipe(`${to}>${from}`, outbound, inbound);
    });
    this.#listeners.push(listener);
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    return `127.0.0.1:${listener.address().port}`;
  }

  /** Until `heal`, the fault `stall` delays data and close events, and `reset` resets current and new connections. */
  setFault(from, to, fault) {
    this.#faults.set(`${from}>${to}`, fault);
    for (const update of this.#pipeUpdaters) update();
  }

  heal() {
    this.#faults.clear();
    for (const update of this.#pipeUpdaters) update();
  }

  close() {
    this.heal();
    for (const listener of this.#listeners) listener.close();
  }

  #pipe(direction, source, target) {
    const bufferedChunks = [];
    let hasEnded = false;
    const update = () => {
      const fault = this.#faults.get(direction);
      if (fault === 'stall') return void source.pause();
      if (fault === 'reset') {
        this.#pipeUpdaters.delete(update);
        // A socket that is connecting or shutting down cannot be reset.
        for (const socket of [source, target]) socket[socket.readyState === 'open' ? 'resetAndDestroy' : 'destroy']();
        return;
      }
      for (const chunk of bufferedChunks.splice(0)) if (target.writable) target.write(chunk);
      if (hasEnded && this.#pipeUpdaters.delete(update)) target.destroySoon();
      if (target.writableNeedDrain) source.pause();
      else source.resume();
    };
    const onEnd = () => {
      hasEnded = true;
      update();
    };
    source.on('data', (chunk) => {
      bufferedChunks.push(chunk);
      update();
    });
    source.on('end', onEnd).on('error', onEnd).on('close', onEnd);
    target.on('drain', update);
    this.#pipeUpdaters.add(update);
    update();
  }
}
