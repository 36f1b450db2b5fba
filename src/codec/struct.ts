import { MalformedDataError } from '../model/error-base.ts';
import type { ByteReader } from './byte-reader.ts';
import type { ByteWriter } from './byte-writer.ts';

/** The binary encoding of a type, defined once for writing and reading. */
export interface Codec<T> {
  write(writer: ByteWriter, value: T): void;
  read(reader: ByteReader): T;
}

export const uint32: Codec<number> = {
  write: (writer, value) => writer.writeInt32(value),
  read: (reader) => reader.readUint32(),
};
export const uint53: Codec<number> = {
  write: (writer, value) => writer.writeSafeInt64(value),
  read: (reader) => reader.readSafeInt64(),
};
export const int64: Codec<bigint> = {
  write: (writer, value) => writer.writeInt64(value),
  read: (reader) => reader.readInt64(),
};
export const bool: Codec<boolean> = {
  write: (writer, value) => writer.writeBool(value),
  read: (reader) => reader.readBool(),
};
export const text: Codec<string> = {
  write: (writer, value) => writer.writeString(value),
  read: (reader) => reader.readString(),
};
export const bytes: Codec<Buffer> = {
  write: (writer, value) => writer.writeBytes(value),
  read: (reader) => reader.readBytes(),
};

/** Encodes the values of `fields` in declaration order. Field names are not encoded. */
export function struct<T>(fields: { readonly [Name in keyof T]-?: Codec<T[Name]> }): Codec<T> {
  const entries = Object.entries(fields) as [keyof T, Codec<T[keyof T]>][];
  return {
    write(writer, value) {
      for (const [name, codec] of entries) codec.write(writer, value[name]);
    },
    read(reader) {
      const value = {} as T;
      for (const [name, codec] of entries) value[name] = codec.read(reader);
      return value;
    },
  };
}

/** Encodes a length-prefixed array. */
export function list<T>(itemCodec: Codec<T>): Codec<readonly T[]> {
  return {
    write: (writer, values) => writer.writeList(values, (itemWriter, value) => itemCodec.write(itemWriter, value)),
    read: (reader) => reader.readList((itemReader) => itemCodec.read(itemReader)),
  };
}

/** Encodes a presence flag, then the value if it is defined. */
export function optional<T>(codec: Codec<T>): Codec<T | undefined> {
  return {
    write(writer, value) {
      writer.writeBool(value !== undefined);
      if (value !== undefined) codec.write(writer, value);
    },
    read: (reader) => (reader.readBool() ? codec.read(reader) : undefined),
  };
}

/** Encodes an optional last field as zero bytes if it is undefined, so that it can be added to an existing format. */
export function trailing<T>(codec: Codec<T>): Codec<T | undefined> {
  return {
    write: (writer, value) => (value === undefined ? undefined : codec.write(writer, value)),
    read: (reader) => (reader.remaining > 0 ? codec.read(reader) : undefined),
  };
}

/** Encodes an enum as one byte, its index in `names`. Append new names, so that existing indexes do not change. */
export function oneOf<const Name extends string>(names: readonly Name[]): Codec<Name> {
  return {
    write: (writer, name) => writer.writeUint8(names.indexOf(name)),
    read(reader) {
      const code = reader.readUint8();
      const name = names[code];
      if (name === undefined) {
        throw new MalformedDataError(`Unknown enum code ${code} (expected 0 to ${names.length - 1})`);
      }
      return name;
    },
  };
}
