import { decodeEnvelope, encodeEnvelope } from '../../../../adapters/zab/format/envelope.ts';
import { storedStateCodec, version1Codec } from '../../../../adapters/zab/storage/stored-state.ts';

/** Converts the bytes of a state file to those that release 0.1.0 would have written. */
export const encodeVersion1State = (bytes) =>
  encodeEnvelope(version1Codec, decodeEnvelope(storedStateCodec, bytes, 'state').value);
