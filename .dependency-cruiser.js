const base = ['src/model/', 'src/util/'];
const belowReplica = [
  ...base,
  'src/codec/',
  'src/collections/',
  'src/protocol/',
  'src/runtime/',
  'src/replication/',
  'src/tree/',
];
const belowServer = [...belowReplica, 'src/replica/'];
const zabInterfaces = 'adapters/zab/(index|offline|temporary)\\.ts$';

/** The files that make a server process out of the library, and that `quorate/server` does not load. */
const serverProcess = 'src/server/(run-server\\.ts$|config/|monitoring/installation\\.ts$)';

/** What each directory may import from this project, besides itself. */
const layers = {
  'src/model/': ['src/util/'],
  'src/util/': ['src/model/', 'src/runtime/[^/]+$'],
  'src/codec/': base,
  'src/collections/': [...base, 'src/codec/'],
  'src/protocol/': [...base, 'src/codec/'],
  'src/runtime/': base,
  // A large tree stores its znodes encoded.
  'src/tree/': [...base, 'src/codec/', 'src/collections/', 'src/protocol/records\\.ts$'],
  // The adapter interface names the Runtime that an adapter receives.
  'src/replication/': [...base, 'src/runtime/runtime\\.ts$'],
  'src/replica/': belowReplica,
  'src/client/': belowServer,
  [`(?!${serverProcess})src/server/`]: [...belowServer, 'src/server/'],
  [serverProcess]: [...belowServer, 'src/server/', zabInterfaces],
  'src/data-tools/': [...belowServer, 'src/server/config/', zabInterfaces],
  'src/testing/': [...belowServer, 'src/client/', 'adapters/memory/'],
  'src/cli/': ['src/(?!testing/)', 'recipes/', zabInterfaces],
  'adapters/': [...base, 'src/codec/', 'src/runtime/', 'src/replication/'],
  'recipes/': ['src/index\\.ts$', 'src/util/', 'src/model/path\\.ts$'],
};

export default {
  forbidden: [
    ...Object.entries(layers).map(([directory, allowed]) => ({
      name: `layer:${directory}`,
      severity: 'error',
      from: { path: `^${directory}` },
      to: { path: '^(src|adapters|recipes)/', pathNot: [directory, ...allowed].map((path) => `^${path}`) },
    })),
    {
      name: 'zab-formats-do-not-import-the-protocol',
      severity: 'error',
      from: { path: '^adapters/zab/format/' },
      to: { path: '^adapters/zab/(?!format/)' },
    },
    {
      name: 'pure-layers-use-no-node-modules',
      severity: 'error',
      // Hashing does no I/O.
      from: { path: '^src/(model|collections|tree)/', pathNot: '^src/model/digest\\.ts$' },
      to: { dependencyTypes: ['core'] },
    },
    // Type-only imports count.
    { name: 'no-cycles', severity: 'error', from: {}, to: { circular: true } },
    { name: 'no-unresolved', severity: 'error', from: {}, to: { couldNotResolve: true } },
    {
      name: 'no-dev-dependencies',
      severity: 'error',
      from: {},
      to: { dependencyTypes: ['npm-dev'], pathNot: '^node_modules/@types/node/' },
    },
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: 'tsconfig.json' },
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'node', 'default', 'types'] },
  },
};
