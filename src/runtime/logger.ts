/** The subset of pino's interface that quorate uses. Fields never contain credentials or znode data. */
export interface Logger {
  /** Diagnostic detail. */
  debug(fields: object, message: string): void;
  /** A role or lifecycle change. */
  info(fields: object, message: string): void;
  /** A recoverable failure. */
  warn(fields: object, message: string): void;
  /** A failure that stopped a component. */
  error(fields: object, message: string): void;
}

const noop = (): void => undefined;

export const silentLogger: Logger = { debug: noop, info: noop, warn: noop, error: noop };
