import { BadArgumentsError, type Client, type WriteOptions } from 'quorate';

/** Validates the first two arguments of a recipe's factory, which would otherwise cause a TypeError in a later call. */
export function validateClientAndPath(recipeName: string, client: Client, path: string): void {
  if (typeof (client as Partial<Client> | undefined)?.within !== 'function') {
    throw new BadArgumentsError(`${recipeName}: client must be a Client. Pass the result of \`await connect(…)\`.`);
  }
  if (typeof path !== 'string') {
    throw new BadArgumentsError(`${recipeName}: path must be a string such as '/app/name', got ${typeof path}.`);
  }
}

export function validateTask(task: unknown, path: string): void {
  if (typeof task === 'function') return;
  throw new BadArgumentsError(`run: task must be a function, got ${typeof task}.`, { path });
}

/** Returns the `guard` option, to spread into a write's options. An explicit undefined is kept, so the client rejects it. */
export function pickGuardOption(options: WriteOptions): Pick<WriteOptions, 'guard'> {
  return 'guard' in options ? { guard: options.guard } : {};
}
