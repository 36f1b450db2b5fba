import { struct, uint32 } from '../../../src/codec/struct.ts';
import type { Zxid } from '../../../src/model/zxid.ts';

export const zxidCodec = struct<Zxid>({ epoch: uint32, counter: uint32 });
