/** The maximum size of a request frame, including a whole multi: ZooKeeper's default `jute.maxbuffer`. */
export const MAX_REQUEST_BYTES = 1_048_575;

/** The maximum path length, in UTF-16 code units. */
export const MAX_PATH_LENGTH = 4096;

/** The maximum number of segments in a path. */
export const MAX_PATH_DEPTH = 512;

/** The maximum number of operations in one multi. */
export const MAX_MULTI_OPERATIONS = 10_000;

/** The maximum number of ephemeral znodes per session. One command deletes them all, and blocks other sessions. */
export const MAX_EPHEMERALS = 100_000;

/** The maximum number of entries in an ACL. */
export const MAX_ACL_ENTRIES = 256;

/** The maximum number of `digest` identities per connection. */
export const MAX_IDENTITIES = 32;

/** The maximum length of credentials, and of an id in an ACL. */
export const MAX_IDENTITY_LENGTH = 1024;

/** The maximum size of a multiRead result. Each child counts as the length of its name plus 64 bytes. */
export const MAX_MULTI_READ_BYTES = 16 * 1024 * 1024;

/** The maximum TTL. ZooKeeper stores it in 40 bits. */
export const MAX_TTL_MS = 2 ** 40 - 1;
