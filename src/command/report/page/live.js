'use strict';
// Only in the served page: fetches the present moment again and again, and redraws it around what
// the reader has chosen. Indices differ between moments, so choices are carried over by name.

const SHORTEST_PAUSE = 2000;
const LONGEST_PAUSE = 60000;
const PATIENCE = 120000;

const liveStatus = make('span', { id: 'live-status', class: 'faint' });
const pauseButton = make('button', { id: 'pause', type: 'button' }, 'Pause');
const goneNotice = make('p', { id: 'gone', role: 'alert', hidden: '' });

const live = {
  paused: false,
  pressed: false,
  fault: '',
  text: byId('data').textContent,
  /** A zoom whose frame is missing for now, and the caller that stands in for it. */
  zoom: { wanted: /** @type {string[]} */ ([]), shown: '' },
};

/** @param {Frame} frame */
function pathOf(frame) {
  const names = [];
  for (let at = frame; at.parent !== null; at = at.parent) names.unshift(data.names[at.name][0]);
  return names;
}

/**
 * The frame at this path, or the nearest above it.
 * @param {string[]} path
 */
function frameAlong(path) {
  let frame = flame.root;
  for (const name of path) {
    const child = flame.childrenOf(frame).find((each) => data.names[each.name][0] === name);
    if (child === undefined) break;
    frame = child;
  }
  return frame;
}

/** @returns {() => void} what puts it back */
function keepZoom() {
  const [zoomed, chosen] = [pathOf(flame.zoomed), pathOf(flame.chosen)];
  if (zoomed.join('\n') !== live.zoom.shown) live.zoom.wanted = zoomed;
  return () => {
    flame.zoom(frameAlong(live.zoom.wanted));
    flame.choose(frameAlong(chosen));
    live.zoom.shown = pathOf(flame.zoomed).join('\n');
  };
}

function keepOpenSitesAndFocus() {
  const buttons = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll('#sites button, .card')]);
  const keyOf = (/** @type {HTMLElement} */ button) => button.id || `${button.title}\n${button.nextSibling?.textContent}`;
  const open = new Set(buttons().filter((button) => button.getAttribute('aria-expanded') === 'true').map(keyOf));
  const focused = buttons().filter((button) => button === document.activeElement).map(keyOf)[0];
  return () => {
    for (const button of buttons()) {
      if (open.has(keyOf(button))) button.click();
      if (keyOf(button) === focused) button.focus({ preventScroll: true });
    }
  };
}

function keepScroll() {
  const places = [document.documentElement, ...document.querySelectorAll('#flame-scroll, .scroll')]
    .map((element) => ({ element, left: element.scrollLeft, top: element.scrollTop }));
  return () => places.forEach(({ element, left, top }) => element.scrollTo(left, top));
}

function keepTimelineCursor() {
  const earlier = timeline?.moments.slice(0, -1)[timeline.position];
  return () => earlier && timeline?.readAt(timeline.x(earlier.seconds));
}

/** @param {Data} next */
function showMoment(next) {
  const restorers = [keepZoom(), keepOpenSitesAndFocus(), keepTimelineCursor(), keepScroll()];
  const sameType = (/** @type {number} */ type) => {
    const found = next.types.findIndex(({ name }) => name === data.types[type].name);
    return found < 0 ? next.type : found;
  };
  const shownTypes = () => String(typeOrder.map((type) => `${type} ${data.types[type].name}`));
  const earlierTypes = shownTypes();
  choices.type = sameType(choices.type);
  if (table.column !== BY_NAME) table.column = sameType(table.column);
  data = next;
  callees = listCallees();
  sizeClasses = listSizeClasses();
  typeOrder = orderTypes();
  if (shownTypes() !== earlierTypes) drawTypeMenu();
  // A menu that has the focus may be open.
  if (!byId('filters').contains(document.activeElement)) drawFilters();
  drawHeading();
  drawAnswers();
  drawTimeline();
  redraw();
  restorers.forEach((restore) => restore());
}

function drawStatus() {
  const hasEnded = ['exit', 'ended', 'recovered'].includes(comment('trigger') ?? '');
  const state = live.paused ? 'Paused' : live.fault ? 'Not live' : hasEnded ? 'The process has ended' : 'Live';
  const taken = new Date((data.time ?? 0) * 1000);
  const when = taken.toDateString() === new Date().toDateString() ? taken.toLocaleTimeString() : taken.toLocaleString();
  liveStatus.textContent = data.time ? `${state} · profile taken ${when}` : state;
  pauseButton.textContent = live.paused ? 'Resume' : 'Pause';
  goneNotice.hidden = live.fault === '';
  const notice = `${live.fault} This is the last profile that was seen.`;
  if (goneNotice.textContent !== notice) goneNotice.textContent = notice;
}

/** @returns {Promise<string | null>} null after a fault */
async function fetchMoment() {
  const abandon = new AbortController();
  const timer = setTimeout(() => abandon.abort(), PATIENCE);
  try {
    const response = await fetch('page.json', { signal: abandon.signal });
    const text = await response.text();
    const trouble = response.status === 503 ? 'The source has gone' : 'The server refuses';
    live.fault = response.ok ? '' : `${trouble}: ${text.trim()}.`;
    return response.ok ? text : null;
  } catch {
    live.fault = 'The server does not answer.';
    return null;
  } finally {
    clearTimeout(timer);
  }
}

/** A redraw would swallow a click that has begun, or drop selected text. */
function mustHoldStill() {
  const selecting = document.activeElement !== searchBox && String(getSelection()) !== '';
  return live.paused || live.pressed || selecting || document.hidden;
}

async function refresh() {
  const began = performance.now();
  const text = mustHoldStill() ? null : await fetchMoment();
  if (text !== null && text !== live.text && !mustHoldStill()) {
    showMoment(JSON.parse(text));
    live.text = text;
  }
  drawStatus();
  // Resting longer than the server does leaves it free for scrapers.
  setTimeout(refresh, Math.min(Math.max(20 * (performance.now() - began), SHORTEST_PAUSE), LONGEST_PAUSE));
}

byId('theme').before(make('div', { id: 'live' }, liveStatus, pauseButton));
byId('summary').before(goneNotice);
pauseButton.addEventListener('click', () => {
  live.paused = !live.paused;
  drawStatus();
});
byId('reset').addEventListener('click', () => (live.zoom.wanted = []));
for (const name of /** @type {const} */ (['pointerdown', 'pointerup', 'pointermove', 'pointercancel'])) {
  document.addEventListener(name, (event) => (live.pressed = event.buttons !== 0));
}
drawStatus();
setTimeout(refresh, SHORTEST_PAUSE);
