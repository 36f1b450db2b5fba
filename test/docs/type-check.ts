import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { isProgram, root } from './code-blocks.ts';

const PRELUDE_PATH = join(root, 'test/docs/prelude.ts');

/** Imports that replace the prelude for the fragments of a page. */
const PAGE_IMPORTS = {
  'docs/internals/simulator.md':
    "import { SimulatedCluster } from '../../test/simulation/simulated-cluster.ts'; import { create } from '../../test/support/requests.ts';",
};

/** The project's own options, with each entry point mapped to its source. */
function getCompilerOptions() {
  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const paths = Object.fromEntries(
    Object.entries(exports).map(([name, built]) => [
      `quorate${name.slice(1)}`,
      [join(root, built.replace('dist/', '').replace(/\.js$/, '.ts'))],
    ]),
  );
  const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.convertCompilerOptionsFromJson(config.compilerOptions, root);
  // A reader is assumed to use `strict` without this project's additional checks.
  const relaxedOptions = { noUncheckedIndexedAccess: false, noImplicitReturns: false };
  return { ...options, ...relaxedOptions, paths, allowJs: true, checkJs: true, noEmit: true };
}

/** Serves `texts` as if they were files, and parses each file once. */
function createCompilerHost(options, texts) {
  const host = ts.createCompilerHost(options);
  const { getSourceFile } = host;
  const parsed = new Map();
  host.jsDocParsingMode = ts.JSDocParsingMode.ParseForTypeErrors;
  host.readFile = (path) => texts.get(path) ?? ts.sys.readFile(path);
  host.getSourceFile = (path, ...rest) => {
    if (!parsed.has(path)) parsed.set(path, getSourceFile(path, ...rest));
    return parsed.get(path);
  };
  return host;
}

function createPreludeImport(options, host) {
  const program = ts.createProgram([PRELUDE_PATH], options, host);
  const checker = program.getTypeChecker();
  const values = checker.getPropertiesOfType(
    checker.getTypeOfSymbol(checker.getSymbolAtLocation(program.getSourceFile(PRELUDE_PATH))),
  );
  return `import { ${values.map(({ name }) => name)} } from ${JSON.stringify(PRELUDE_PATH.replace(/ts$/, 'js'))};`;
}

// TypeScript's implicit `any` diagnostics have codes from 7000.
const isImplicitAnyError = ({ code }) => code >= 7000 && code < 8000;

/** Compiles the blocks together, each as a module beside its file. Returns each one's errors, as `file:line: message`. */
export function findTypeErrors(blocks) {
  const options = getCompilerOptions();
  const texts = new Map();
  const host = createCompilerHost(options, texts);
  const preludeImport = createPreludeImport(options, host);
  const paths = blocks.map((block, index) => {
    const path = join(root, `${block.file}.${index}.${block.isJavaScript ? 'js' : 'ts'}`);
    // The block starts on the second line. In braces, a fragment's own names shadow the prelude's.
    const fragment = `${PAGE_IMPORTS[block.file] ?? preludeImport} {\n${block.code}}`;
    texts.set(path, isProgram(block) ? `\n${block.code}` : fragment);
    return path;
  });
  const program = ts.createProgram([PRELUDE_PATH, ...paths], options, host);
  // A prelude name that didn't resolve would become `any`, and hide mistakes.
  const preludeErrors = program.getSemanticDiagnostics(program.getSourceFile(PRELUDE_PATH));
  if (preludeErrors.length > 0) throw new Error(ts.formatDiagnostics(preludeErrors, host));
  return blocks.map((block, index) => {
    const file = program.getSourceFile(paths[index]);
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)]
      .filter((diagnostic) => !(block.isJavaScript && isImplicitAnyError(diagnostic)))
      .map(({ start, messageText }) => {
        const line = block.line + file.getLineAndCharacterOfPosition(start).line - 1;
        return `${block.file}:${line}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
      });
  });
}
