import { BadArgumentsError } from '../model/error-base.ts';

/**
 * Validates one option, and returns its value or a converted one. It throws a `BadArgumentsError` whose message starts
 * with `label` and whose `path` is `path`. It is not called for an absent option, unless that is {@link makeRequired}.
 */
export type Rule<T> = (value: unknown, label: string, path?: string) => T;

/** A rule for an option that is never undefined after parsing: one with a default, or a required one. */
export interface DefinedRule<T> {
  readonly rule: Rule<T | undefined>;
  /** Absent if the option is required. */
  readonly getDefault?: () => T;
}

/** An option table: exactly one rule for each key of `Options`. */
export type OptionRules<Options> = { readonly [Name in keyof Options]-?: Rule<unknown> | DefinedRule<unknown> };

/** The result of parsing options with the table `Rules`. */
export type ParsedOptions<Rules> = {
  readonly [Name in keyof Rules]: Rules[Name] extends DefinedRule<infer T>
    ? T
    : Rules[Name] extends Rule<infer T>
      ? T | undefined
      : never;
};

type RuleTable = Readonly<Record<string, Rule<unknown> | DefinedRule<unknown>>>;
type UnknownOptions = Readonly<Record<string, unknown>>;

/** Makes an option mandatory: `rule` is also called with undefined, which it must reject. */
export function makeRequired<T>(rule: Rule<T>): DefinedRule<T> {
  return { rule };
}

/** Gives an absent option the value `defaultValue`. */
export function withDefault<T>(rule: Rule<T | undefined>, defaultValue: NoInfer<T>): DefinedRule<T> {
  return { rule, getDefault: () => defaultValue };
}

/** Gives an absent option the result of `getDefault`, which is called at each parse. */
export function withComputedDefault<T>(rule: Rule<T | undefined>, getDefault: () => NoInfer<T>): DefinedRule<T> {
  return { rule, getDefault };
}

/** Treats null as an absent option. */
export function makeNullable<T>(rule: Rule<T>): Rule<T | undefined> {
  return (value, label, path) => (value === null ? undefined : rule(value, label, path));
}

interface TableEntry extends DefinedRule<unknown> {
  readonly name: string;
  readonly label: string;
  readonly isRequired: boolean;
}

function applyRule({ rule, label, isRequired }: TableEntry, value: unknown, path: string | undefined): unknown {
  return value !== undefined || isRequired ? rule(value, label, path) : undefined;
}

class OptionTable {
  readonly #subject: string;
  readonly #entries = new Map<string, TableEntry>();
  readonly #hasRequiredOption: boolean;

  constructor(subject: string, rules: RuleTable) {
    this.#subject = subject;
    for (const [name, entry] of Object.entries(rules)) {
      const { rule, getDefault } = typeof entry === 'function' ? { rule: entry } : entry;
      const isRequired = typeof entry !== 'function' && getDefault === undefined;
      this.#entries.set(name, { name, label: `${subject}: ${name}`, rule, getDefault, isRequired });
    }
    this.#hasRequiredOption = this.#entries.values().some((entry) => entry.isRequired);
  }

  validate(options: unknown, path: string | undefined): void {
    this.#assertObject(options, path);
    // Fast path: `for…in` visits every option of a plain object. It would skip the getters of a class instance.
    if (!this.#hasRequiredOption && Object.getPrototypeOf(options) === Object.prototype) {
      for (const name in options) {
        if (options[name] !== undefined) applyRule(this.#getEntry(name, path), options[name], path);
      }
    } else {
      this.#rejectUnknownOptions(options, path);
      for (const entry of this.#entries.values()) applyRule(entry, options[entry.name], path);
    }
  }

  parse(options: unknown, path: string | undefined): UnknownOptions {
    this.#assertObject(options, path);
    this.#rejectUnknownOptions(options, path);
    const parsed: Record<string, unknown> = {};
    for (const entry of this.#entries.values()) {
      const value = applyRule(entry, options[entry.name], path);
      parsed[entry.name] = value === undefined ? entry.getDefault?.() : value;
    }
    return parsed;
  }

  #assertObject(options: unknown, path: string | undefined): asserts options is UnknownOptions {
    if (typeof options !== 'object' || options === null) throw this.#createError(': options must be an object', path);
  }

  #rejectUnknownOptions(options: UnknownOptions, path: string | undefined): void {
    for (const name in options) if (options[name] !== undefined) this.#getEntry(name, path);
  }

  /** Throws for an unknown option. The message omits its value, which may be a password. */
  #getEntry(name: string, path: string | undefined): TableEntry {
    const entry = this.#entries.get(name);
    if (entry === undefined) throw this.#createError(` has no option ${JSON.stringify(name)}`, path);
    return entry;
  }

  #createError(problem: string, path: string | undefined): BadArgumentsError {
    const names = [...this.#entries.keys()].join(', ');
    return new BadArgumentsError(`${this.#subject}${problem}. Valid options: ${names}.`, { path });
  }
}

/**
 * Creates a function that throws a `BadArgumentsError` for a non-object, an unknown option or an invalid value.
 * `subject` names the operation in messages. The function builds no result and applies no defaults, so it suits hot paths.
 */
export function createOptionsValidator<Options>(
  subject: string,
  rules: OptionRules<Options>,
): (options: Options, path?: string) => void {
  const table = new OptionTable(subject, rules);
  return (options, path) => table.validate(options, path);
}

/**
 * Like {@link createOptionsValidator}, but the function returns a new object with every key of `rules`: the value that
 * the rule returned, the default, or undefined. Rules run in table order. Write the table with
 * `satisfies OptionRules<Options>`, so that a missing or extra key is a compile error.
 */
export function createOptionsParser<Rules extends RuleTable>(
  subject: string,
  rules: Rules,
): (options: unknown, path?: string) => ParsedOptions<Rules> {
  const table = new OptionTable(subject, rules);
  return (options, path) => table.parse(options, path) as ParsedOptions<Rules>;
}
