/**
 * Replaces one server's zxids, times and session ids with symbolic names, which are equal across servers if the values
 * refer to the same write or session. An inconsistent value stays a number, so the comparison fails.
 */
export class Normalizer {
  /** The successful writes, oldest first. */
  #writes = [{ name: 'the start', zxid: 0n, time: 0n, sentMs: undefined, repliedMs: undefined }];
  #sessions = new Map([[0n, 'none']]);

  addSession(name, id) {
    if (!this.#sessions.has(id)) this.#sessions.set(id, name);
    return this.#sessions.get(id);
  }

  /** Records a successful write that was sent at `sentMs` and whose reply has just arrived. */
  addWrite(name, zxid, sentMs) {
    if (zxid > this.#writes.at(-1).zxid) this.#writes.push({ name, zxid, sentMs, repliedMs: Date.now() });
  }

  getEarlierWriteZxid(writesAgo) {
    return (this.#writes.at(-1 - writesAgo) ?? this.#writes[0]).zxid;
  }

  /** A header's zxid may be later than the last write's, because each server also uses zxids internally. */
  normalizeFrame(frame) {
    const normalized = this.#normalizeBody(frame);
    if (frame.zxid >= 0n)
      normalized.zxid = frame.event ? this.#normalizeZxid(frame.zxid) : `from ${this.#findLastWrite(frame.zxid).name}`;
    return normalized;
  }

  #normalizeBody(body) {
    const normalized = { ...body };
    if (body.results) normalized.results = body.results.map((result) => this.#normalizeBody(result));
    if (body.stat) {
      const { czxid, mzxid, pzxid, ctime, mtime, ephemeralOwner } = body.stat;
      normalized.stat = {
        ...body.stat,
        ...{ czxid: this.#normalizeZxid(czxid), mzxid: this.#normalizeZxid(mzxid), pzxid: this.#normalizeZxid(pzxid) },
        ...{ ctime: this.#normalizeTime(ctime, czxid), mtime: this.#normalizeTime(mtime, mzxid) },
        ephemeralOwner: this.#sessions.get(ephemeralOwner) ?? ephemeralOwner,
      };
    }
    return normalized;
  }

  #findLastWrite(zxid) {
    return this.#writes.findLast((write) => write.zxid <= zxid);
  }

  #normalizeZxid(zxid) {
    const write = this.#findLastWrite(zxid);
    return write?.zxid === zxid ? write.name : zxid;
  }

  /** A write must have the same timestamp in every Stat, between the times of its request and its reply. */
  #normalizeTime(time, zxid) {
    const write = this.#findLastWrite(zxid);
    if (time >= write.sentMs && time <= write.repliedMs) write.time ??= time;
    return time === write.time ? `time of ${this.#normalizeZxid(zxid)}` : time;
  }
}
