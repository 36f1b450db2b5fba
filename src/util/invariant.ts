/** Throws if `condition` is false, which indicates a bug. Not for validating input. */
export function invariant(condition: unknown, description: string): asserts condition {
  if (!condition) throw new Error(`Invariant violated (this is a bug in quorate): ${description}`);
}
