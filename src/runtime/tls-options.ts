/** The content of a PEM file. */
export type Pem = string | Uint8Array;

/** TLS options for a server's client port. */
export interface ServerTlsOptions {
  /** The server's private key. */
  readonly key: Pem;
  /** The server's certificate, followed by any intermediates. */
  readonly cert: Pem;
  /** Decrypts an encrypted `key`. */
  readonly passphrase?: string | undefined;
  /** The only root CAs trusted for client certificates. Required unless `clientAuth` is `none`. */
  readonly ca?: Pem | undefined;
  /**
   * Whether a client certificate is required (`need`, the default), optional (`want`) or not requested (`none`). A
   * presented certificate must be trusted, and its subject becomes the connection's `x509` identity.
   */
  readonly clientAuth?: 'need' | 'want' | 'none' | undefined;
  /** The minimum protocol version. The default is TLS 1.2. */
  readonly minVersion?: 'TLSv1.2' | 'TLSv1.3' | undefined;
  /** An OpenSSL cipher list. A list without a TLS 1.3 suite allows only TLS 1.2, unless `minVersion` is 1.3. The default is Node's. */
  readonly ciphers?: string | undefined;
}

/** TLS options for a client. */
export interface ClientTlsOptions {
  /** The only root CAs trusted for server certificates. The default is the public CAs that Node trusts. */
  readonly ca?: Pem | undefined;
  /** The client's private key, for servers that request a client certificate. */
  readonly key?: Pem | undefined;
  /** The client's certificate, followed by any intermediates. The subject becomes the client's `x509` identity. */
  readonly cert?: Pem | undefined;
  /** Decrypts an encrypted `key`. */
  readonly passphrase?: string | undefined;
  /** The host name for which every server's certificate must be valid. The default is the host being connected to. */
  readonly servername?: string | undefined;
}
