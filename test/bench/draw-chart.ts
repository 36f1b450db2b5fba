// Draws the ratios as bars on a logarithmic scale, with a mark at each target.
import { formatNumber, getRatio } from './measurements.ts';

const [WIDTH, LINE_HEIGHT, BARS_LEFT, BARS_WIDTH] = [760, 18, 330, 380];
const TICKS = [0.5, 1, 2, 4, 8, 16, 32, 64];

function getX(ratio) {
  const fraction = Math.log2(ratio / TICKS[0]) / (TICKS.length - 1);
  return Math.round(BARS_LEFT + BARS_WIDTH * Math.min(1, Math.max(0, fraction)));
}

const drawLabel = (x, y, text, attributes = '') => `<text x="${x}" y="${y}" ${attributes}>${text}</text>`;

function drawBar(row, y) {
  const ratio = getRatio(row);
  const [from, to] = [getX(1), getX(ratio)].sort((a, b) => a - b);
  const colour = ratio >= row.target ? '#2a7ab0' : '#e0913a';
  return [
    drawLabel(20, y, row.name),
    `<rect x="${from}" y="${y - 10}" width="${to - from}" height="12" fill="${colour}"/>`,
    `<path d="M${getX(row.target)} ${y - 12}v16" stroke="#111" stroke-width="2"/>`,
    drawLabel(Math.max(to, getX(row.target)) + 6, y, `${formatNumber(ratio)}×`),
  ];
}

/** `groups` are `{ title, rows }`. Latencies of loads that already have a bar are left out. */
export function drawChart(groups) {
  const elements = [];
  let y = 2 * LINE_HEIGHT;
  for (const { title, rows } of groups) {
    const drawn = rows.filter((row) => getRatio(row) && row.target && !row.name.endsWith('percentile'));
    if (drawn.length > 0) elements.push(drawLabel(8, (y += 1.5 * LINE_HEIGHT), title, 'font-weight="bold"'));
    for (const row of drawn) elements.push(...drawBar(row, (y += LINE_HEIGHT)));
  }
  const grid = TICKS.flatMap((tick) => [
    `<path d="M${getX(tick)} ${2.4 * LINE_HEIGHT}V${y + 6}" stroke="${tick === 1 ? '#777' : '#e4e4e4'}"/>`,
    drawLabel(getX(tick), 2.1 * LINE_HEIGHT, `${tick}×`, 'text-anchor="middle"'),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + LINE_HEIGHT}" font-family="sans-serif" font-size="12">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    drawLabel(
      8,
      LINE_HEIGHT,
      "quorate's advantage over the peer. A black mark is the target, and an orange bar misses it.",
    ),
    ...grid,
    ...elements,
    '</svg>\n',
  ].join('\n');
}
