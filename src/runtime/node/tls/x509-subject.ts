// ACLs store `x509` identities in Java's RFC 2253 format, so it must be reproduced byte for byte. For an attribute without
// a keyword, such as emailAddress, Java prints the OID and the hex of the DER value. `X509Certificate.subject` has neither
// the OID nor the ASN.1 string type, so this module parses the DER itself.

/** One DER tag-length-value element. */
interface DerElement {
  readonly tag: number;
  readonly content: Buffer;
  readonly encoded: Buffer;
}

const KEYWORDS_BY_OID = new Map([
  ['2.5.4.3', 'CN'],
  ['2.5.4.6', 'C'],
  ['2.5.4.7', 'L'],
  ['2.5.4.8', 'ST'],
  ['2.5.4.9', 'STREET'],
  ['2.5.4.10', 'O'],
  ['2.5.4.11', 'OU'],
  ['0.9.2342.19200300.100.1.1', 'UID'],
  ['0.9.2342.19200300.100.1.25', 'DC'],
]);

// The ASN.1 tags of the string types.
const [UTF8, PRINTABLE, TELETEX, IA5, GENERAL, BMP] = [0x0c, 0x13, 0x14, 0x16, 0x1b, 0x1e];
const VERSION_TAG = 0xa0;
/** The subject's index after the optional version field: serial number, signature algorithm, issuer, validity, subject. */
const SUBJECT_INDEX = 4;

function parseElements(bytes: Buffer): DerElement[] {
  const elements: DerElement[] = [];
  for (let offset = 0; offset < bytes.length;) {
    const firstLengthByte = bytes.readUInt8(offset + 1);
    const lengthBytes = firstLengthByte < 0x80 ? 0 : firstLengthByte - 0x80;
    const start = offset + 2 + lengthBytes;
    const end = start + (firstLengthByte < 0x80 ? firstLengthByte : bytes.readUIntBE(offset + 2, lengthBytes));
    elements.push({
      tag: bytes.readUInt8(offset),
      content: bytes.subarray(start, end),
      encoded: bytes.subarray(offset, end),
    });
    offset = end;
  }
  return elements;
}

const parseChildren = (element: DerElement | undefined): DerElement[] =>
  element ? parseElements(element.content) : [];

function formatOid(oid: Buffer): string {
  const arcs: bigint[] = [];
  let arc = 0n;
  for (const byte of oid) {
    arc = (arc << 7n) | BigInt(byte & 0x7f);
    if (byte >= 0x80) continue;
    arcs.push(arc);
    arc = 0n;
  }
  const [firstTwoArcs = 0n, ...rest] = arcs;
  const root = firstTwoArcs < 80n ? firstTwoArcs / 40n : 2n;
  return [root, firstTwoArcs - 40n * root, ...rest].join('.');
}

function decodeString({ tag, content }: DerElement): string | undefined {
  if (tag === UTF8) return content.toString();
  if (tag === BMP) return Buffer.from(content).swap16().toString('utf16le');
  return [PRINTABLE, TELETEX, IA5, GENERAL].includes(tag) ? content.toString('latin1') : undefined;
}

function escapeValue(text: string): string {
  return text
    .replace(/[,=+<>#;"\\]/g, '\\$&')
    .replaceAll('\0', '\\00')
    .replace(/^[ \r]+|[ \r]+$/g, (whitespace) => whitespace.replace(/[ \r]/g, '\\$&'));
}

function formatAttribute(attribute: DerElement): string {
  const [type, value] = parseChildren(attribute) as [DerElement, DerElement];
  const oid = formatOid(type.content);
  const keyword = KEYWORDS_BY_OID.get(oid);
  const text = keyword === undefined ? undefined : decodeString(value);
  return `${keyword ?? oid}=${text === undefined ? `#${value.encoded.toString('hex')}` : escapeValue(text)}`;
}

/** Returns the subject of a DER certificate in RFC 2253 format, exactly as Java's `X500Principal` prints it. */
export function formatX509Subject(certificate: Buffer): string {
  const fields = parseChildren(parseChildren(parseElements(certificate)[0])[0]);
  const subject = fields[SUBJECT_INDEX + (fields[0]?.tag === VERSION_TAG ? 1 : 0)];
  return parseChildren(subject)
    .map((rdn) => parseChildren(rdn).map(formatAttribute).join('+'))
    .reverse()
    .join(',');
}
