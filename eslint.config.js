import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

const source = ['src/**/*.ts', 'recipes/**/*.ts', 'adapters/**/*.ts'];
const message = 'Take it from the injected Runtime, so that this code also runs in virtual time.';
const nodeGlobals = Object.fromEntries(Object.getOwnPropertyNames(globalThis).map((name) => [name, 'readonly']));

export default defineConfig(
  { ignores: ['dist', 'docs/api', 'coverage'] },
  js.configs.recommended,
  typescript.configs.recommended,
  { files: ['**/*.js', '**/*.cjs'], languageOptions: { globals: nodeGlobals } },
  {
    files: source,
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-confusing-void-expression': [
        'error',
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-unnecessary-condition': ['error', { allowConstantLoopConditions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    rules: {
      eqeqeq: 'error',
      'object-shorthand': ['error', 'properties'],
      'no-useless-rename': 'error',
      'no-restricted-syntax': [
        'error',
        {
          selector:
            ':not(AwaitExpression) > CallExpression[callee.object.name=fc][callee.property.name=/^(assert|check|sample)$/]',
          message: 'Await this call: fast-check returns a promise, so an unawaited false property passes.',
        },
      ],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreUsingDeclarations: true, argsIgnorePattern: '^_' }],
    },
  },
  {
    files: source,
    ignores: [
      'src/runtime/node/**',
      'src/cli/**',
      'src/data-tools/**',
      'adapters/zab/offline/**',
      'src/server/run-server.ts',
      'src/server/config/**',
      'src/server/monitoring/{admin-server,prometheus-metrics,installation}.ts',
    ],
    rules: {
      'no-restricted-globals': [
        'error',
        ...['setTimeout', 'setInterval', 'setImmediate', 'performance'].map((name) => ({ name, message })),
      ],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now', message },
        { object: 'Math', property: 'random', message },
        { object: 'AbortSignal', property: 'timeout', message },
      ],
      'no-restricted-imports': ['error', { patterns: [{ regex: '^(node:)?(fs|net|tls|dns|timers)(/|$)', message }] }],
    },
  },
);
