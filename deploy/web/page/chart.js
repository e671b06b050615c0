import {byId, duration} from './common.js';

const margin = {left: 52, right: 8, top: 8, bottom: 22};
// Both axes are halved for their labels, so these have round halves.
const heights = [1, 2, 4, 10, 20, 40, 60, 120, 240, 600, 1200, 2400, 3600, 7200, 14400, 43200];
const spans = [60, 120, 240, 600, 900];

function shape(tag, attributes, text = '') {
  const made = document.createElementNS(byId('chart').namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

// stretches splits the samples where the lag was not known.
function stretches(samples) {
  const found = [[]];
  for (const sample of samples) {
    if (sample.seconds == null) found.push([]);
    else found.at(-1).push(sample);
  }
  return found.filter(stretch => stretch.length);
}

export function showChart(samples) {
  const chart = byId('chart');
  const right = chart.clientWidth - margin.right, bottom = chart.clientHeight - margin.bottom;
  const now = samples.at(-1)['at-ms'];
  const age = sample => (now - sample['at-ms']) / 1000;
  const peak = Math.max(...samples.map(sample => sample.seconds ?? 0));
  const height = heights.find(h => h >= peak) ?? Math.ceil(peak / 86400) * 86400;
  const span = spans.find(s => s >= age(samples[0])) ?? spans.at(-1);
  const x = seconds => right - (right - margin.left) * seconds / span;
  const y = seconds => bottom - (bottom - margin.top) * seconds / height;

  const axes = [[0, 'end'], [0.5, 'middle'], [1, 'start']].flatMap(([part, anchor]) => [
    shape('line', {x1: margin.left, x2: right, y1: y(height * part), y2: y(height * part)}),
    shape('text', {x: margin.left - 8, y: y(height * part) + 4, 'text-anchor': 'end'}, duration(height * part)),
    shape('text', {x: x(span * part), y: bottom + 17, 'text-anchor': anchor}, part ? `${duration(span * part)} ago` : 'now'),
  ]);
  const curves = stretches(samples).flatMap(stretch => {
    const points = stretch.map(sample => `${x(age(sample))},${y(sample.seconds)}`);
    return [
      shape('polygon', {points: [`${x(age(stretch[0]))},${bottom}`, ...points, `${x(age(stretch.at(-1)))},${bottom}`].join(' ')}),
      // The first point is doubled so that a lone sample shows as a dot.
      shape('polyline', {points: [points[0], ...points].join(' ')}),
    ];
  });
  chart.replaceChildren(...axes, ...curves);
}
