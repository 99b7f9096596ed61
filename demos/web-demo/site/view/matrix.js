// The weights of all pairs, and a close-up of some of them.

import { imageShape } from "../choices/settings.js";
import { clamp } from "../numbers.js";
import { element } from "./dom.js";
import { Heatmap } from "./heatmap.js";
import { describePair } from "./pair.js";

/** @typedef {import("./heatmap.js").Cell} Cell */
/** @typedef {import("../worker/picture.js").Picture} Picture */

const [FEWEST_TOKENS, USUAL_TOKENS] = [8, 64];

const overview = new Heatmap("overview", "Key", "Query");
const closeUp = new Heatmap("close-up", "Key", "Query", { takesSwipes: true });
/** @type {Picture | undefined} */
let picture;
/** What the close-up shows. Once the visitor has moved it, it stays through all settings. */
let view = { centre: { row: 0, column: 0 }, span: USUAL_TOKENS, isMoved: false };
/** Where the arrow keys go on from. A click moves it, and a passing mouse does not. */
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
  const { tokens, levels } = picture;
  const level = clamp(Math.ceil(Math.log2(span / heatmap.area.clientWidth)), 0, levels.length - 1);
  const side = 2 ** level;
  /** @param {number} middle */
  const start = (middle) => side * Math.floor(clamp(middle - span / 2, 0, tokens - span) / side);
  const region = { top: start(centre.row), left: start(centre.column), height: span, width: span };
  heatmap.draw(region, side, levels[level], tokens / side);
}

/** @param {Cell} cell */
function outlinePair({ row, column }) {
  closeUp.outline({ top: row, left: column, height: 1, width: 1 });
}

function drawCloseUp() {
  draw(closeUp, view.centre, view.span);
  overview.outline(closeUp.region);
  outlinePair(cursor);
  for (const [id, { region, dotSide }] of Object.entries({ "overview-dots": overview, "close-up-dots": closeUp })) {
    const pooled = `A dot is ${dotSide} × ${dotSide} pairs. The fewer are visible, the darker it is.`;
    element(id).textContent = !region ? "" : dotSide > 1 ? pooled : "A square is one pair.";
  }
}

function drawBoth() {
  draw(overview, cursor, picture?.tokens ?? 0);
  drawCloseUp();
}

/** @param {Cell} cell @param {number} tokens */
const within = ({ row, column }, tokens) => ({ row: clamp(row, 0, tokens - 1), column: clamp(column, 0, tokens - 1) });

/** @param {Cell} centre @param {number} span */
function moveView(centre, span) {
  if (!picture) return;
  view = { centre: within(centre, picture.tokens), span: clamp(span, FEWEST_TOKENS, picture.tokens), isMoved: true };
  drawCloseUp();
}

/**
 * The pair that a dot's colour most comes from, so that pointing at a lone key finds it.
 * @param {Picture} picture
 * @param {Cell} cell
 * @param {number} side
 */
function strongestInDot({ tokens, levels: [{ shades }] }, cell, side) {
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
  heatmap.readout.textContent = describePair(picture, cell.row, cell.column);
  outlinePair(cell);
}

/** @param {Heatmap} heatmap */
function listenTo(heatmap) {
  heatmap.onPoint = (cell, gesture) => {
    if (!picture || !heatmap.region) return;
    if (gesture === "press") held = cell;
    if (gesture !== "hover" && heatmap === overview) moveView(cell, view.span);
    if (gesture === "drag" && heatmap === closeUp) {
      const { top, left } = heatmap.region;
      const [row, column] = [top + held.row - cell.row, left + held.column - cell.column];
      moveView({ row: row + view.span / 2, column: column + view.span / 2 }, view.span);
      cell = held;
    }
    const pair = strongestInDot(picture, cell, heatmap.dotSide);
    if (gesture !== "hover") cursor = pair;
    pointAt(heatmap, pair);
  };
  heatmap.onArrow = (rows, columns) => {
    if (!picture) return;
    cursor = within({ row: cursor.row + rows, column: cursor.column + columns }, picture.tokens);
    moveView(cursor, view.span);
    pointAt(heatmap, cursor);
  };
  heatmap.area.addEventListener("pointerleave", () => outlinePair(cursor));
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
  if (picture) {
    const { tokens } = picture;
    // On an image, the pattern shows only over several of its lines.
    const usual = Math.min(tokens / 2, Math.max(USUAL_TOKENS, isGrid ? 4 * imageShape(tokens)[1] : 0));
    cursor = within(cursor, tokens);
    view = { ...view, centre: within(view.centre, tokens), span: view.isMoved ? Math.min(view.span, tokens) : usual };
  }
  drawBoth();
  if (!picture) return;
  overview.readout.textContent = "Point at a pair to read its weight. Click to move the close-up there.";
  closeUp.readout.textContent = "Drag to move, or use the arrow keys.";
}
