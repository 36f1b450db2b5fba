// A Transport over WebSockets, with addresses such as wss://zk1:2888. It needs `npm install ws`.
// Any peer that gets a link is trusted as a server, so both ends must present a certificate from the ensemble's own CA.
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { Duplex } from 'node:stream';
import { MAX_PEER_FRAME_BYTES, type Link, type Transport } from 'quorate/adapters/zab';
import { WebSocket, WebSocketServer } from 'ws';

const FRAME_OPTIONS = { maxPayload: MAX_PEER_FRAME_BYTES, perMessageDeflate: false };

/** `key`, `cert` and `ca` are PEM. The certificate names the host in this server's address. */
export function webSocketTransport({ key, cert, ca }: Record<'key' | 'cert' | 'ca', string | Buffer>): Transport {
  // Without `ca`, Node would trust every public certificate authority.
  if (!key?.length || !cert?.length || !ca?.length) throw new Error('webSocketTransport needs key, cert and ca');
  const tls = { key, cert, ca, rejectUnauthorized: true, minVersion: 'TLSv1.3' } as const;
  return {
    check: async (address) => void parseAddress(address),

    async listen(address, accept) {
      const { hostname, port } = parseAddress(address);
      const server = createServer({ ...tls, requestCert: true, handshakeTimeout: 10_000 });
      const sockets = new Set<Duplex>();
      server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
      await once(server.listen(Number(port || 443), hostname.replace(/^\[|\]$/g, '')), 'listening');
      new WebSocketServer({ ...FRAME_OPTIONS, server })
        .on('connection', (socket) => accept(createLink(socket)))
        .on('error', () => {}); // A failed accept affects only that connection.
      return {
        close: () =>
          new Promise((resolve) => {
            server.close(() => resolve());
            for (const socket of sockets) socket.destroy();
          }),
      };
    },

    async dial(address, signal) {
      signal.throwIfAborted();
      const socket = new WebSocket(parseAddress(address), { ...FRAME_OPTIONS, ...tls });
      const link = createLink(socket);
      socket.once('open', () => socket.pause()); // Frames are buffered until attach() is called.
      try {
        await once(socket, 'open', { signal });
        return link;
      } catch (error) {
        link.close();
        throw error;
      }
    },
  };
}

function parseAddress(address: string): URL {
  const url = new URL(address);
  if (url.protocol !== 'wss:') throw new Error(`${address} must begin with wss://`);
  return url;
}

// A WebSocket preserves message boundaries and order, so one frame is one message.
function createLink(socket: WebSocket): Link {
  let socketError: Error | undefined;
  socket.on('error', (error) => (socketError = error));
  return {
    get queuedBytes() {
      return socket.bufferedAmount;
    },
    attach(handler) {
      socket.on('message', (frame: Buffer) => handler.onFrames([frame]));
      socket.on('close', () => handler.onClose(socketError));
      socket.resume();
    },
    send(frames) {
      if (socket.readyState === WebSocket.OPEN) for (const frame of frames) socket.send(frame);
    },
    close: () => socket.terminate(),
  };
}
