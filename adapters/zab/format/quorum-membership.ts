import { list, oneOf, optional, struct, text, uint32, type Codec } from '../../../src/codec/struct.ts';
import type { Member } from '../../../src/model/membership.ts';
import type { Zxid } from '../../../src/model/zxid.ts';
import { zxidCodec } from './zxid-codec.ts';

/**
 * The members of the ensemble, and the new members while a reconfiguration is in progress.
 *
 * Reconfiguration uses joint consensus. The `joint` record sets `next`, after which a quorum is a majority of both
 * voter sets. Once that record has committed, the `final` record replaces `members` with `next`. A server uses the last
 * such record in its log, committed or not.
 */
export interface QuorumMembership {
  /** The zxid at which `members` took effect. Zero for the bootstrap membership. */
  readonly version: Zxid;
  /** Sorted by id. */
  readonly members: readonly Member[];
  readonly next?: readonly Member[] | undefined;
}

const memberFieldsCodec = struct<Member>({
  id: uint32,
  address: text,
  role: oneOf(['voter', 'observer']),
  clientAddress: optional(text),
  electionPort: optional(uint32),
});

/** Omits undefined fields when reading, so that a decoded member is deeply equal to the original. */
const memberCodec: Codec<Member> = {
  write: (writer, member) => memberFieldsCodec.write(writer, member),
  read(reader) {
    const fields = Object.entries(memberFieldsCodec.read(reader));
    return Object.fromEntries(fields.filter(([, value]) => value !== undefined)) as Member;
  },
};

export const membersCodec = list(memberCodec);

export const membershipCodec = struct<QuorumMembership>({
  version: zxidCodec,
  members: membersCodec,
  next: optional(membersCodec),
});
