import type { Command } from 'commander';

/** Adds a shell command. `usage` is its name, optionally followed by its arguments. */
export type DefineCommand = (usage: string, description: string) => Command;
