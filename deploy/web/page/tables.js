import {ago, bar, byId, count, duration, element, fill, plural} from './common.js';
import {showHistory} from './history.js';

const pageSize = 50;
const collator = new Intl.Collator('en', {numeric: true});
const phases = ['following', 'queued', 'not followed', 'copying', 'parked'];

const sum = (row, key) => row.sinks.reduce((total, sink) => total + sink[key], 0);
const most = (row, read) => Math.max(-1, ...row.sinks.map(read).filter(Number.isFinite));
const lag = row => most(row, sink => sink['lag-seconds']);
const lastCommit = row => most(row, sink => Date.parse(sink['last-commit']));
const urgency = ({table}) => phases.indexOf(table.phase) + (table.phase === 'parked' || table['needs-resync'] || table.warnings ? phases.length : 0);
const tally = (title, key) => ({title, classes: 'number', order: row => sum(row, key), cell: row => [row.sinks.length ? count(sum(row, key)) : '–']});

// Texts sort upwards, and numbers downwards.
const columns = [
  {title: 'Source table', order: row => row.table.table ?? '', cell: sourceCell},
  {title: 'Phase', order: urgency, cell: phaseCell},
  {title: 'Sink table', order: row => row.sinks[0]?.table ?? '', cell: sinkCell},
  tally('Inserts', 'inserts'), tally('Updates', 'updates'), tally('Deletes', 'deletes'),
  {title: 'Last commit', classes: 'number', order: lastCommit, cell: row => [lastCommit(row) < 0 ? '–' : ago(new Date(lastCommit(row)).toISOString(), now)]},
  {title: 'Lag', classes: 'number', order: lag, cell: row => [lag(row) < 0 ? '–' : duration(lag(row))]},
];

let rows = [], now, first = 0, sortBy = 1, direction = 1;

export function showTables(status) {
  const sinks = new Map((status['sink-tables'] ?? []).map(sink => [sink.table, {...sink, sources: 0}]));
  rows = (status.tables ?? []).map(table => ({table, sinks: (table.sinks ?? []).map(name => sinks.get(name)).filter(Boolean)}));
  for (const sink of rows.flatMap(row => row.sinks)) sink.sources++;
  for (const sink of sinks.values()) {
    if (!sink.sources) rows.push({table: {}, sinks: [sink]});
  }
  now = status.at;
  draw();
}

function compare(column, a, b) {
  const [left, right] = [column.order(a), column.order(b)];
  return typeof left === 'string' ? collator.compare(left, right) : right - left;
}

function draw() {
  const wanted = byId('filter').value.trim().toLowerCase();
  const matching = rows
    .filter(row => [row.table.table, row.table.phase, ...row.sinks.map(sink => sink.table)].some(text => text?.toLowerCase().includes(wanted)))
    .sort((a, b) => direction * compare(columns[sortBy], a, b) || compare(columns[0], a, b));
  if (first >= matching.length) first = 0;
  const shown = matching.slice(first, first + pageSize);
  fill(byId('headings'), columns.map(heading));
  fill(byId('tables'), shown.map(row => element('tr', '', ...columns.map(column => element('td', column.classes, ...column.cell(row))))));
  byId('range').textContent = shown.length ? `${count(first + 1)}–${count(first + shown.length)} of ${count(matching.length)}` : 'no tables';
  byId('previous').disabled = first === 0;
  byId('next').disabled = first + pageSize >= matching.length;
}

function heading(column, i) {
  const cell = element('th', column.classes, Object.assign(element('button', '', column.title), {value: i}));
  if (i === sortBy) cell.ariaSort = (column.classes === 'number') === (direction > 0) ? 'descending' : 'ascending';
  return cell;
}

function sourceCell({table}) {
  return [table.table ? Object.assign(element('button', 'name link', table.table), {title: 'Show the schema history'}) : '–'];
}

function phaseCell({table}) {
  const {phase, cause, copied = 0, 'estimated-rows': total, 'skipped-records': skipped, 'zero-dates': zeroDates, warnings} = table;
  const badge = (tone, text, title = '') => Object.assign(element('span', `badge ${tone}`, text), {title});
  const copying = phase === 'copying';
  return [
    phase ? badge({following: 'good', copying: 'info', 'not followed': 'warn', parked: 'bad'}[phase] ?? '', phase, cause) : '–',
    copying && total && bar(copied, total),
    copying && element('span', 'muted', total > copied ? `${count(copied)} of about ${count(total)}` : plural(copied, 'row')),
    table['needs-resync'] && badge('bad', 'needs resync'),
    skipped && badge('warn', `${count(skipped)} skipped`),
    zeroDates && badge('warn', plural(zeroDates, 'zero date')),
    warnings && badge('warn', plural(warnings.length, 'warning'), 'Warnings can quote data, so run jetcdc status to read them'),
  ];
}

function sinkCell({sinks}) {
  if (!sinks.length) return ['–'];
  return sinks.map(sink => element('div', '', element('span', 'name', sink.table),
    sink.sources > 1 && element('span', 'muted', ` counts all ${count(sink.sources)} sources`)));
}

function showFrom(row) {
  first = row;
  draw();
}

byId('filter').addEventListener('input', () => showFrom(0));
byId('previous').addEventListener('click', () => showFrom(first - pageSize));
byId('next').addEventListener('click', () => showFrom(first + pageSize));
byId('headings').addEventListener('click', ({target}) => {
  if (!target.matches('button')) return;
  direction = +target.value === sortBy ? -direction : 1;
  sortBy = +target.value;
  showFrom(0);
});
byId('tables').addEventListener('click', ({target}) => {
  if (target.matches('button')) showHistory(target.textContent);
});
