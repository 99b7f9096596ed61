// The weights of all pairs, and a close-up of some of them.

import { imageShape } from "../choices/settings.js";
import { element } from "./dom.js";
import { clamp, Heatmap } from "./heatmap.js";
import { describePair } from "./pair.js";

/** @typedef {import("./heatmap.js").Cell} Cell */
/** @typedef {import("../worker/picture.js").Picture} Picture */

const [FEWEST_TOKENS, USUAL_TOKENS] = [8, 64];

const overview = new Heatmap("overview", "Key", "Query");
const closeUp = new Heatmap("close-up", "Key", "Query");
/** @type {Picture | undefined} */
let picture;
/** What the close-up shows. Once the visitor has moved it, it stays for all inputs of that length. */
let view = { centre: { row: 0, column: 0 }, span: USUAL_TOKENS, keptFor: 0 };
/** @type {Cell} */
let cursor = { row: 0, column: 0 };
/** Where a drag in the close-up took hold. */
let held = cursor;

/**
 * A dot is never smaller than a pixel, since the browser would then drop or blur some.
 * @param {Heatmap} heatmap
 * @param {Cell} centre
 * @param {number} span
 */
function draw(heatmap, centre, span) {
  if (!picture) return;
  const { tokens, shades } = picture;
  const level = clamp(Math.ceil(Math.log2(span / heatmap.area.clientWidth)), 0, shades.length - 1);
  const [side, dots] = [2 ** level, shades[level]];
  /** @param {number} middle */
  const start = (middle) => side * Math.floor(clamp(middle - span / 2, 0, tokens - span) / side);
  const region = { top: start(centre.row), left: start(centre.column), height: span, width: span };
  heatmap.draw(region, side, (row, column) => dots[row * (tokens / side) + column]);
}

function drawCloseUp() {
  draw(closeUp, view.centre, view.span);
  overview.outline(closeUp.region);
  closeUp.outline();
  for (const [id, { region, dotSide }] of Object.entries({ "overview-dots": overview, "close-up-dots": closeUp })) {
    const pooled = `A dot is ${dotSide} × ${dotSide} pairs, in the colour of the visible ones.`;
    element(id).textContent = !region ? "" : dotSide > 1 ? pooled : "A square is one pair.";
  }
}

function drawBoth() {
  draw(overview, cursor, picture?.tokens ?? 0);
  drawCloseUp();
}

/** @param {Cell} centre @param {number} span */
function moveView({ row, column }, span) {
  if (!picture) return;
  const { tokens } = picture;
  span = clamp(span, FEWEST_TOKENS, tokens);
  /** @param {number} middle */
  const within = (middle) => clamp(middle, 0, tokens - 1);
  view = { centre: { row: within(row), column: within(column) }, span, keptFor: tokens };
  drawCloseUp();
}

/**
 * The pair that a dot's colour most comes from, so that pointing at a lone key finds it.
 * @param {Picture} picture
 * @param {Cell} cell
 * @param {number} side
 */
function strongestInDot({ tokens, shades: [shades] }, cell, side) {
  const [top, left] = [cell.row - (cell.row % side), cell.column - (cell.column % side)];
  let best = cell;
  for (let row = top; row < top + side; row++) {
    for (let column = left; column < left + side; column++) {
      if (shades[row * tokens + column] > shades[best.row * tokens + best.column]) best = { row, column };
    }
  }
  return best;
}

/** @param {Heatmap} heatmap @param {Cell} cell */
function pointAt(heatmap, cell) {
  if (!picture) return;
  cursor = cell;
  heatmap.readout.textContent = describePair(picture, cell.row, cell.column);
  closeUp.outline({ top: cell.row, left: cell.column, height: 1, width: 1 });
}

/** @param {Heatmap} heatmap */
function listenTo(heatmap) {
  heatmap.onPoint = (cell, { type, buttons }) => {
    if (!picture || !heatmap.region) return;
    if (type === "pointerdown") held = cell;
    if (buttons === 1 && heatmap === overview) moveView(cell, view.span);
    if (buttons === 1 && heatmap === closeUp && type === "pointermove") {
      const { top, left } = heatmap.region;
      const [row, column] = [top + held.row - cell.row, left + held.column - cell.column];
      moveView({ row: row + view.span / 2, column: column + view.span / 2 }, view.span);
      cell = held;
    }
    pointAt(heatmap, strongestInDot(picture, cell, heatmap.dotSide));
  };
  heatmap.onArrow = (rows, columns) => {
    const last = (picture?.tokens ?? 1) - 1;
    const cell = { row: clamp(cursor.row + rows, 0, last), column: clamp(cursor.column + columns, 0, last) };
    moveView(cell, view.span);
    pointAt(heatmap, cell);
  };
}

export function setUpMatrix() {
  [overview, closeUp].forEach(listenTo);
  element("zoom-in").addEventListener("click", () => moveView(view.centre, view.span / 2));
  element("zoom-out").addEventListener("click", () => moveView(view.centre, view.span * 2));
  new ResizeObserver(drawBoth).observe(overview.area);
}

/**
 * @param {Picture | undefined} shown none clears both plots
 * @param {boolean} isGrid
 */
export function showMatrix(shown, isGrid) {
  picture = shown;
  overview.clear();
  closeUp.clear();
  if (picture && picture.tokens !== view.keptFor) {
    // On an image, the pattern shows only over several of its lines.
    const span = Math.max(USUAL_TOKENS, isGrid ? 4 * imageShape(picture.tokens)[1] : 0);
    cursor = { row: 0, column: 0 };
    view = { centre: cursor, span: Math.min(span, picture.tokens / 2), keptFor: 0 };
  }
  drawBoth();
  if (!picture) return;
  overview.readout.textContent = "Point at a pair to read its weight. Click to move the close-up there.";
  closeUp.readout.textContent = "Drag to move, or use the arrow keys.";
}
