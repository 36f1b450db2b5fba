import type { Link, LinkListener, Transport } from '../../replication/transport.ts';
import { Harness, type HarnessSettings } from './harness.ts';
import { LinkProbe, type LinkProbeContext } from './link-probe.ts';

/** A listener, and the links that it has accepted. */
export interface ListenerProbe {
  readonly address: string;
  readonly acceptedLinks: readonly LinkProbe[];
  close(): Promise<void>;
}

type AcceptHook = (link: LinkProbe) => void;

/** The transport, listeners and links of one transport check. */
export class TransportHarness extends Harness implements LinkProbeContext {
  activeLinkCallCount = 0;
  readonly transport: Transport;
  readonly createAddress: () => Promise<string> | string;
  readonly #probes: LinkProbe[] = [];
  readonly #listeners: LinkListener[] = [];
  readonly #trackedFrames: { frame: Uint8Array; copy: Buffer; violationMessage: string }[] = [];
  readonly #cleanUpController = new AbortController();

  constructor(transport: Transport, createAddress: TransportHarness['createAddress'], settings: HarnessSettings) {
    super(settings);
    this.transport = transport;
    this.createAddress = createAddress;
  }

  protected async cleanUp(): Promise<void> {
    for (const { frame, copy, violationMessage } of this.#trackedFrames) {
      if (!copy.equals(frame)) this.reportViolation(violationMessage);
    }
    this.#cleanUpController.abort();
    for (const probe of this.#probes) probe.close();
    await this.withTimeout(
      'the listeners to close',
      Promise.all(this.#listeners.map(async (listener) => listener.close())),
    );
  }

  trackFrame(frame: Uint8Array, violationMessage: string): Buffer {
    const copy = Buffer.from(frame);
    this.#trackedFrames.push({ frame, copy, violationMessage });
    return copy;
  }

  async listenWithoutTimeout(
    address: string,
    onAccept?: AcceptHook,
    transport = this.transport,
  ): Promise<ListenerProbe> {
    const acceptedLinks: LinkProbe[] = [];
    const accept = (link: Link): void => {
      const probe = this.#createProbe(link);
      acceptedLinks.push(probe);
      onAccept?.(probe);
    };
    const listener = await transport.listen(address, accept, this.runtime);
    this.#listeners.push(listener);
    return { address, acceptedLinks, close: () => this.withTimeout('the listener to close', listener.close()) };
  }

  async listen(address?: string, onAccept?: AcceptHook, transport?: Transport): Promise<ListenerProbe> {
    return this.withTimeout(
      'listen',
      this.listenWithoutTimeout(address ?? (await this.createAddress()), onAccept, transport),
    );
  }

  /** Has no timeout. */
  async dial(
    address: string,
    signal: AbortSignal = this.#cleanUpController.signal,
    transport = this.transport,
  ): Promise<LinkProbe> {
    return this.#createProbe(await transport.dial(address, signal, this.runtime));
  }

  /** Opens a link to `existingListener` or a new one. `client` is the dialling end, and `server` the accepted end. */
  async connect(
    existingListener?: ListenerProbe,
    signal?: AbortSignal,
  ): Promise<[client: LinkProbe, server: LinkProbe, listener: ListenerProbe]> {
    const listener = existingListener ?? (await this.listen());
    const index = listener.acceptedLinks.length;
    const client = await this.withTimeout('dial', this.dial(listener.address, signal));
    await this.waitUntil('the link to be accepted', () => listener.acceptedLinks.length > index);
    return [client, listener.acceptedLinks[index] as LinkProbe, listener];
  }

  async isDialRejected(pendingDial: Promise<LinkProbe>): Promise<boolean> {
    return (await this.waitUntilSettled('dial to settle', pendingDial)) === 'rejected';
  }

  /** A failed dial may either reject, or return a link that closes without delivering a frame. */
  async assertDialFails(pendingDial: Promise<LinkProbe>): Promise<void> {
    if (await this.isDialRejected(pendingDial)) return;
    const probe = await pendingDial;
    await probe.waitForClose();
    probe.assertReceivedPrefix([]);
  }

  #createProbe(link: Link): LinkProbe {
    const probe = new LinkProbe(link, this);
    this.#probes.push(probe);
    if (this.#cleanUpController.signal.aborted) probe.close();
    return probe;
  }
}
