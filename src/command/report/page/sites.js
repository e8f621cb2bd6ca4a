'use strict';
// The table of sites with their callers, and the histogram of block sizes.

const SITES_AT_FIRST = 20;
const CALLER_PATHS = 8;
const CALLER_DEPTH = 5;
const BY_NAME = -1;

const table = { column: data.type, descending: true, shown: SITES_AT_FIRST, known: data.types.map(() => true) };

/**
 * @param {number[]} rows those of one site
 * @returns {HTMLElement}
 */
function callersRow(rows) {
  const type = data.types[choices.type];
  /** @type {Map<string, number>} */
  const paths = new Map();
  for (const row of rows) {
    const names = [];
    let call = data.calls[siteCall(row)][0];
    for (; call !== 0 && names.length < CALLER_DEPTH; call = data.calls[call][0]) names.push(data.names[data.calls[call][1]][1]);
    addTo(paths, names.map((name) => `← ${name}`).join(' ') + (call === 0 ? '' : ' ← …'), type.values[row]);
  }
  const sorted = largestFirst(paths);
  const items = sorted.slice(0, CALLER_PATHS).map(([path, value]) =>
    make('li', {}, make('b', {}, amount(value, type.unit)), make('span', {}, path || 'no callers')));
  if (sorted.length > CALLER_PATHS) items.push(make('li', { class: 'faint' }, `and ${sorted.length - CALLER_PATHS} more`));
  if (sorted.length === 0) items.push(make('li', { class: 'faint' }, `Nothing here counts under “${titleOf(choices.type)}”.`));
  return make('tr', { class: 'callers' }, make('td', { colspan: String(typeOrder.length + 1) }, make('ol', {}, ...items)));
}

/**
 * @param {{site: number, rows: number[], values: number[]}} entry
 * @param {number} largest
 */
function siteRow({ site, rows, values }, largest) {
  const [name, shortName] = data.names[data.sites[site][0]];
  const opener = make('button', { type: 'button', title: name, 'aria-expanded': 'false' }, shortName);
  const place = make('span', { class: 'faint', title: data.sites[site][1] }, placeOf(site));
  const row = make('tr', {}, make('td', {}, opener, place), ...typeOrder.map((type) => {
    const current = type === choices.type;
    const text = amount(values[type], data.types[type].unit, current ? sumOver(data.types[type].variances, rows) : 0);
    return make('td', current ? { class: 'current', style: `--share: ${percent(Math.abs(values[type]), largest)}` } : {}, table.known[type] ? text : '–');
  }));
  opener.addEventListener('click', () => {
    const open = opener.getAttribute('aria-expanded') === 'true';
    opener.setAttribute('aria-expanded', String(!open));
    if (open) row.nextElementSibling?.remove();
    else row.after(callersRow(rows));
  });
  return row;
}

/**
 * @param {number} column
 * @param {number[]} rows
 */
function headCell(column, rows) {
  const id = `sort-${column === BY_NAME ? 'name' : column}`;
  const button = make('button', { type: 'button', id }, column === BY_NAME ? 'Site' : titleOf(column));
  button.addEventListener('click', () => {
    table.descending = table.column === column ? !table.descending : column !== BY_NAME;
    table.column = column;
    drawSites(rows);
    byId(id).focus();
  });
  return make('th', table.column === column ? { 'aria-sort': table.descending ? 'descending' : 'ascending' } : {}, button);
}

/** @param {number[]} rows */
function drawSites(rows) {
  /** @type {number[][]} */
  const bySite = data.sites.map(() => []);
  for (const row of rows) bySite[data.rows[row][1]].push(row);
  const matching = matchingNames();
  const entries = bySite
    .map((own, site) => ({ site, rows: own, values: data.types.map((type) => sumOver(type.values, own)) }))
    .filter(({ site, values }) => values.some(Boolean) && (choices.search === '' || matching[data.sites[site][0]]));
  const nameOf = (/** @type {number} */ site) => data.names[data.sites[site][0]][0];
  entries.sort((a, b) => (table.descending ? -1 : 1) * (table.column === BY_NAME
    ? nameOf(a.site).localeCompare(nameOf(b.site))
    : a.values[table.column] - b.values[table.column]));
  const largest = entries.reduce((max, entry) => Math.max(max, Math.abs(entry.values[choices.type])), 0);
  const [head, body] = byId('sites').children;
  head.replaceChildren(make('tr', {}, ...[BY_NAME, ...typeOrder].map((column) => headCell(column, rows))));
  body.replaceChildren(...entries.slice(0, table.shown).map((entry) => siteRow(entry, largest)));
  if (entries.length === 0) body.append(make('tr', {}, make('td', { class: 'faint' }, 'No site matches.')));
  byId('more').hidden = entries.length <= table.shown;
  byId('more').textContent = `Show more of ${entries.length.toLocaleString('en-US')} sites`;
}

/** By label set: the power of two at or below its block size, or null. */
function listSizeClasses() {
  return data.labelSets.map((set) => {
    const size = set.find(([key]) => key === 'bytes')?.[1];
    return typeof size === 'number' ? (size < 1 ? 0 : 2 ** Math.floor(Math.log2(size))) : null;
  });
}

let sizeClasses = listSizeClasses();

/**
 * @param {number} type
 * @param {number[]} rows
 */
function sizesOf(type, rows) {
  /** @type {Map<number, number>} */
  const sizes = new Map();
  for (const row of rows) {
    const size = sizeClasses[data.rows[row][2]];
    if (size !== null) addTo(sizes, size, data.types[type].values[row]);
  }
  return largestFirst(sizes);
}

/** @param {number[]} rows */
function drawSizes(rows) {
  // In an exact profile only live blocks have a size, so other types fall back to the live bytes.
  const live = data.types.findIndex(
    (type, index) => ['inuse_space', 'exit_space'].includes(type.name) && sizesOf(index, rows).length > 0);
  const type = sizesOf(choices.type, rows).length > 0 || live < 0 ? choices.type : live;
  const sizes = sizesOf(type, rows);
  const largest = Math.abs(sizes[0]?.[1] ?? 0);
  byId('sizes-panel').hidden = isTimeProfile;
  if (isTimeProfile) byId('sites-note').textContent = 'Where the time went. Open one to see its callers.';
  byId('sizes-note').textContent = sizes.length === 0 ? 'No block has a known size.' : titleOf(type);
  byId('sizes').replaceChildren(...sizes.sort((a, b) => a[0] - b[0]).flatMap(([size, value]) => [
    make('span', { class: 'faint' }, figure(size, 'bytes').replace(/\.0+/, '')),
    make('i', { style: `width: max(1px, ${percent(Math.abs(value), largest)})` }),
    make('span', {}, amount(value, data.types[type].unit)),
  ]));
}
