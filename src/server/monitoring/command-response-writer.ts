import type { Clock } from '../../runtime/clock.ts';
import type { Socket } from '../../runtime/network.ts';
import type { CommandOutput } from './four-letter-commands.ts';

const CHARACTERS_PER_WRITE = 16 * 1024;

/** Sends the output of a four-letter command, one chunk per event loop iteration, with back-pressure. */
export class CommandResponseWriter {
  readonly #socket: Socket;
  readonly #clock: Clock;
  #isStopped = false;
  #resumeWriting: (() => void) | undefined;

  constructor(socket: Socket, clock: Clock) {
    this.#socket = socket;
    this.#clock = clock;
  }

  /** Resolves when all the output has been written to the socket, or after `stop`. */
  async send(output: CommandOutput): Promise<void> {
    // `echo dump | nc` half-closes the connection right after sending the command.
    this.#socket.allowHalfOpen?.();
    let text = '';
    for (const chunk of await output) {
      text += chunk;
      if (text.length < CHARACTERS_PER_WRITE) continue;
      await this.#write(text);
      if (this.#isStopped) return;
      text = '';
    }
    await this.#write(text);
  }

  onDrain(): void {
    this.#resumeWriting?.();
  }

  stop(): void {
    this.#isStopped = true;
    this.#resumeWriting?.();
  }

  async #write(text: string): Promise<void> {
    if (this.#isStopped) return;
    if (!this.#socket.write(Buffer.from(text))) await new Promise<void>((resolve) => (this.#resumeWriting = resolve));
    await new Promise<void>((resolve) => this.#clock.soon(resolve));
  }
}
