'use strict';
// The flame graph. A frame's children are worked out only when it is wide enough to be drawn.

/**
 * @typedef {object} Frame
 * @property {number} name
 * @property {number} value
 * @property {number} variance
 * @property {number} width the value; in a difference, all growth and shrinkage, unsigned
 * @property {Frame | null} parent
 * @property {number[]} calls upright: its own call. Inverted: the leaves that pass through it
 * @property {number[]} [cursors] inverted: for each of those leaves, the call above this frame
 * @property {Frame[]} [children]
 *
 * @typedef {{values: Float64Array, variances: Float64Array, widths: Float64Array}} Sums
 */

const FRAME_HEIGHT = 20;
const MIN_FRAME_WIDTH = 1.5;

function listCallees() {
  /** @type {number[][]} */
  const lists = data.calls.map(() => []);
  data.calls.forEach(([parent], call) => call > 0 && lists[parent].push(call));
  return lists;
}

let callees = listCallees();

class FlameGraph {
  /**
   * @param {number[]} rows
   * @param {boolean} inverted
   */
  constructor(rows, inverted) {
    const type = data.types[choices.type];
    const count = data.calls.length;
    this.rows = rows;
    this.inverted = inverted;
    /** @type {Sums} */
    this.sums = { values: new Float64Array(count), variances: new Float64Array(count), widths: new Float64Array(count) };
    const { values, variances, widths } = this.sums;
    for (const row of rows) {
      const call = inverted ? siteCall(row) : data.rows[row][0];
      values[call] += type.values[row];
      variances[call] += type.variances[row] ?? 0;
    }
    values.forEach((value, call) => (widths[call] = Math.abs(value)));
    for (let call = count - 1; call > 0 && !inverted; call--) {
      for (const sums of [values, variances, widths]) sums[data.calls[call][0]] += sums[call];
    }
    const calls = inverted ? [...data.calls.keys()].filter((call) => widths[call] > 0) : [0];
    this.root = this.frameOf(data.calls[0][1], null, calls, calls);
    this.zoomed = this.root;
    this.chosen = this.root;
    /** @type {Map<Element, Frame>} */
    this.drawn = new Map();
  }

  /**
   * @param {number} name
   * @param {Frame | null} parent
   * @param {number[]} calls
   * @param {number[]} [cursors]
   * @returns {Frame}
   */
  frameOf(name, parent, calls, cursors) {
    const [value, variance, width] = [this.sums.values, this.sums.variances, this.sums.widths].map((sums) =>
      calls.reduce((sum, call) => sum + sums[call], 0));
    return { name, value, variance, width, parent, calls, cursors };
  }

  /** @param {Frame} frame */
  callersOf(frame) {
    /** @type {Map<number, [number[], number[]]>} */
    const groups = new Map();
    frame.cursors?.forEach((cursor, index) => {
      if (cursor === 0) return;
      const [parent, name] = data.calls[cursor];
      const group = groups.get(name) ?? [[], []];
      groups.set(name, group);
      group[0].push(frame.calls[index]);
      group[1].push(parent);
    });
    return [...groups].map(([name, [calls, cursors]]) => this.frameOf(name, frame, calls, cursors));
  }

  /** @param {Frame} frame */
  childrenOf(frame) {
    frame.children ??= (this.inverted
      ? this.callersOf(frame)
      : callees[frame.calls[0]].map((call) => this.frameOf(data.calls[call][1], frame, [call])))
      .filter((child) => child.width > 0)
      .sort((a, b) => b.width - a.width);
    return frame.children;
  }

  /** @param {Frame} frame */
  describe(frame) {
    const share = data.isDiff ? '' : `, ${percent(frame.value, this.root.value)}`;
    return `${data.names[frame.name][0]}: ${amount(frame.value, data.types[choices.type].unit, frame.variance)}${share}`;
  }

  /**
   * @param {Frame} frame
   * @param {boolean} matches
   */
  elementOf(frame, matches) {
    const [name, shortName] = data.names[frame.name];
    const element = make('div', { class: 'frame', title: this.describe(frame) }, shortName);
    const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 7);
    element.style.setProperty('--hue', String(18 + (hash % 28)));
    element.style.setProperty('--strength', percent(Math.abs(frame.value), frame.width));
    if (matches) element.classList.add('match');
    else if (data.isDiff) element.classList.add(frame.value > 0 ? 'grew' : 'shrank');
    else if (frame === this.root || name.startsWith('[')) element.classList.add('plain');
    this.drawn.set(element, frame);
    return element;
  }

  draw() {
    const graph = byId('flame');
    const whole = graph.clientWidth;
    const scale = whole / (this.zoomed.width || 1);
    const matching = matchingNames();
    /** @type {Frame[]} */
    const above = [];
    for (let frame = this.zoomed.parent; frame !== null; frame = frame.parent) above.unshift(frame);
    /** @type {[Frame, number, number][]} */
    const places = [...above, this.zoomed].map((frame, depth) => [frame, 0, depth]);
    this.drawn.clear();
    const elements = document.createDocumentFragment();
    let maxDepth = 0;
    for (const [frame, left, depth] of places) {
      const element = this.elementOf(frame, matching[frame.name]);
      element.classList.toggle('above', depth < above.length);
      element.style.left = `${left}px`;
      element.style.top = `${depth * FRAME_HEIGHT}px`;
      const width = depth <= above.length ? whole : frame.width * scale;
      element.style.width = `${width}px`;
      if (width < 24) element.textContent = '';
      elements.append(element);
      maxDepth = depth;
      let next = left;
      for (const child of depth < above.length ? [] : this.childrenOf(frame)) {
        if (child.width * scale < MIN_FRAME_WIDTH) break;
        places.push([child, next, depth + 1]);
        next += child.width * scale;
      }
    }
    graph.replaceChildren(elements);
    graph.style.height = `${(maxDepth + 1) * FRAME_HEIGHT}px`;
    /** @type {HTMLButtonElement} */ (byId('reset')).disabled = this.zoomed === this.root;
    this.choose(this.chosen);
    this.showMatched(matching);
  }

  /** @param {boolean[]} matching */
  showMatched(matching) {
    const under = new Uint8Array(data.calls.length);
    data.calls.forEach(([parent, name], call) => (under[call] = Number(call > 0 && (under[parent] || matching[name]))));
    const type = data.types[choices.type];
    const rows = this.rows.filter((row) => under[data.rows[row][0]]);
    const value = sumOver(type.values, rows);
    const share = data.isDiff ? '' : ` (${percent(value, this.root.value)})`;
    const hint = data.isDiff ? 'Red grew and blue shrank. Width is the size of the changes.' : 'Click a frame to zoom in.';
    byId('matched').textContent = choices.search === ''
      ? hint
      : `Matched ${data.pruned > 0 && !data.isDiff ? 'at least ' : ''}${amount(value, type.unit, sumOver(type.variances, rows))}${share}`;
  }

  /** @param {Frame} frame */
  choose(frame) {
    this.chosen = frame;
    byId('detail').textContent = this.describe(frame);
    for (const [element, drawn] of this.drawn) element.classList.toggle('chosen', drawn === frame);
  }

  /** @param {Frame} frame */
  zoom(frame) {
    this.zoomed = this.chosen = frame;
    this.draw();
  }

  /**
   * @param {string} key
   * @returns {boolean} whether the key means something here
   */
  press(key) {
    const siblings = this.chosen.parent === null ? [] : this.childrenOf(this.chosen.parent);
    const position = siblings.indexOf(this.chosen);
    const moves = new Map([
      ['ArrowUp', this.chosen.parent],
      ['ArrowDown', this.childrenOf(this.chosen)[0]],
      ['ArrowLeft', siblings[position - 1]],
      ['ArrowRight', siblings[position + 1]],
    ]);
    const target = moves.get(key);
    if (key === 'Enter') this.zoom(this.chosen);
    else if (key === 'Escape') this.zoom(this.root);
    else if (target && [...this.drawn.values()].includes(target)) this.choose(target);
    else if (target) this.zoom(target);
    if (target) document.querySelector('.frame.chosen')?.scrollIntoView({ block: 'nearest' });
    return moves.has(key) || key === 'Enter' || key === 'Escape';
  }
}
