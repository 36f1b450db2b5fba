// Measures quorate and its peers sequentially on this machine, and prints the ratios.
import { writeFile } from 'node:fs/promises';
import { Command, InvalidArgumentError, Option } from 'commander';
import { drawChart } from './draw-chart.ts';
import { formatNumber, getRatio } from './measurements.ts';
import { INTERFACES } from './scaling/interfaces.ts';
import { WORKLOADS } from './scaling/report.ts';

/** Each file exports `measure(kind, options)`, which yields rows. */
const GROUPS = {
  three: { title: 'Three servers, beside ZooKeeper', file: './throughput.ts', size: 3 },
  one: { title: 'One server, beside ZooKeeper', file: './throughput.ts', size: 1 },
  large: { title: 'A million znodes, beside ZooKeeper', file: './large-tree.ts' },
  failover: { title: 'Start and failover, beside ZooKeeper', file: './failover.ts' },
  slow: { title: 'Slow links and disks, beside ZooKeeper', file: './added-latency.ts' },
  recipes: { title: 'Recipes, beside Curator', file: './recipes.ts' },
  client: { title: 'The client, beside node-zookeeper-client', file: './client.ts' },
  redis: { title: 'Locks on Redis, beside redlock', file: './redis-locks.ts' },
};
/** These have no peer, and run only if `--only` names them. Each file exports `printReport(options)`. */
const REPORTS = { scaling: './scaling/report.ts' };
const KINDS = ['peer', 'quorate'];

function parsePositiveNumber(text) {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('Expected a number above 0.');
}

const options = new Command('npm run bench --')
  .addOption(new Option('--only <groups...>', 'what to measure').choices(Object.keys({ ...GROUPS, ...REPORTS })))
  .addOption(new Option('--kinds <kinds...>', 'which implementations to measure').choices(KINDS))
  .option('--seconds <seconds>', 'the duration of one run of a load', parsePositiveNumber, 3)
  .option('--warm-up <seconds>', 'the duration of load before measuring', parsePositiveNumber, 15)
  .option('--zookeeper-heap <size>', "the JVM's -Xmx; the default is that of ZooKeeper's start script", '1000m')
  .option('--chart <file.svg>', 'where to draw the ratios')
  .addOption(new Option('--workloads <names...>', 'which scaling workloads to run').choices(Object.keys(WORKLOADS)))
  .addOption(
    new Option('--interfaces <names...>', 'which interfaces the scaling workloads use').choices(
      Object.keys(INTERFACES),
    ),
  )
  .option('--scale <factor>', "multiplies the scaling workloads' sizes", parsePositiveNumber, 1)
  .parse()
  .opts();

async function measureGroup({ file, size }) {
  const { measure } = await import(file);
  const rows = new Map();
  for (const kind of options.kinds ?? KINDS) {
    for await (const { value, ...row } of measure(kind, { ...options, size })) {
      rows.set(row.name, { ...rows.get(row.name), ...row, [kind]: value });
    }
  }
  return [...rows.values()];
}

function printLine(name, ...cells) {
  console.log(name.padEnd(60) + cells.map((cell) => cell.padStart(10)).join(''));
}

const measured = [];
for (const name of options.only ?? Object.keys(GROUPS)) {
  if (name in REPORTS) {
    await (await import(REPORTS[name])).printReport(options);
    continue;
  }
  const group = GROUPS[name];
  printLine(`\n${group.title} `.padEnd(61), 'peer', 'quorate', 'ratio', 'target');
  const rows = await measureGroup(group);
  for (const row of rows) {
    const cells = [row.peer, row.quorate, getRatio(row), row.target].map(formatNumber);
    printLine(`${row.name} (${row.unit})`, ...cells, ...(getRatio(row) < row.target ? ['missed'] : []));
  }
  measured.push({ title: group.title, rows });
}
if (options.chart) await writeFile(options.chart, drawChart(measured));
