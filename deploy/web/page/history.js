import {byId, element, load, plural} from './common.js';

const dialog = byId('history');
byId('close').addEventListener('click', () => dialog.close());

export async function showHistory(table) {
  const message = text => [element('li', 'muted', text)];
  byId('history-table').textContent = table;
  byId('revisions').replaceChildren(...message('Loading…'));
  dialog.showModal();
  let entries;
  try {
    const revisions = await load(`api/history?${new URLSearchParams({table})}`) ?? [];
    entries = revisions.length ? revisions.map((_, i) => entry(revisions, i)).reverse() : message('No schema is recorded yet.');
  } catch (error) {
    entries = message(`No history: ${error.message}.`);
  }
  if (byId('history-table').textContent === table) byId('revisions').replaceChildren(...entries);
}

const describe = column => column.type + (column.key ? ', key' : '');

function line(tone, sign, name, description) {
  return element('li', tone, element('span', 'sign', sign), element('span', 'name', name), element('span', 'name type', description));
}

// Columns correspond by name, except in a rename, where they correspond by place.
function differences(change, before, after) {
  if (change === 'rename.column' && before.length === after.length) {
    return after.flatMap((column, i) => column.name === before[i].name ? [] : [line('warn', '~', column.name, `was ${before[i].name}`)]);
  }
  const gone = new Map(before.map(column => [column.name, describe(column)]));
  const lines = after.flatMap(column => {
    const was = gone.get(column.name), is = describe(column);
    gone.delete(column.name);
    return was === is ? [] : [was ? line('warn', '~', column.name, `${was} → ${is}`) : line('good', '+', column.name, is)];
  });
  return [...lines, ...[...gone].map(([name, was]) => line('bad', '−', name, was))];
}

function entry(revisions, i) {
  const {change, position, at} = revisions[i], columns = revisions[i].columns ?? [];
  const all = element('details', '', element('summary', 'muted', plural(columns.length, 'column')),
    element('ul', 'columns', ...columns.map(column => line('', '', column.name, describe(column)))));
  all.open = i === revisions.length - 1;
  return element('li', '',
    element('h3', '', change, at && element('span', 'muted', new Date(at).toLocaleString()), element('code', 'name muted', position)),
    i > 0 && element('ul', 'columns changes', ...differences(change, revisions[i - 1].columns ?? [], columns)), all);
}
