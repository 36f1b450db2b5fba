// zkCli's long flags have a single dash, which commander does not support. These functions translate them.

/** Translates `-server HOSTS` and `-timeout MS` in the arguments of `quorate shell`. Other commands are unchanged. */
export function translateShellFlags(args: readonly string[]): string[] {
  const words = [...args];
  if (words[0] !== 'shell') return words;
  for (let index = 1; words[index]?.startsWith('-'); index++) {
    const [flag, value] = words.slice(index);
    if (flag === '-server') words[index] = '--server';
    if (flag === '-timeout') words.splice(index, 2, '--session-timeout', `${value ?? ''}ms`);
    const hasSeparateValue = !/^--(json|keep-going|no-stats|tls|.*=.*)$/.test(flag ?? '');
    if (hasSeparateValue) index++;
  }
  return words;
}

/** Translates `-add`, `-remove`, `-members` and `-file` in a `reconfig` command. Other commands are unchanged. */
export function translateReconfigFlags(words: readonly string[]): readonly string[] {
  return words[0] === 'reconfig'
    ? words.map((word) => word.replace(/^-(?=(?:add|remove|members|file)$)/, '--'))
    : words;
}
