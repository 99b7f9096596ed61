// One query's weights, laid out on the image that the tokens make.

import { imageShape } from "../choices/settings.js";
import { clamp } from "../numbers.js";
import { element } from "./dom.js";
import { Heatmap } from "./heatmap.js";
import { describePair } from "./pair.js";

const heatmap = new Heatmap("image", "Column of the image", "Row of the image");
/** The query's place, as shares of the height and the width, so that it stays in an image of any size. */
let place = { down: 0.5, across: 0.5 };

/**
 * @param {import("../worker/picture.js").Picture | undefined} picture none clears the plot
 * @param {boolean} isGrid
 */
export function showImage(picture, isGrid) {
  element("image-figure").hidden = !isGrid;
  heatmap.clear();
  if (!picture || !isGrid) return;
  const [height, width] = imageShape(picture.tokens);
  let query = { row: Math.floor(place.down * height), column: Math.floor(place.across * width) };
  /** @param {import("./heatmap.js").Cell} cell */
  const tokenAt = ({ row, column }) => row * width + column;
  const draw = () => {
    const shades = picture.levels[0].shades.subarray(tokenAt(query) * picture.tokens);
    heatmap.draw({ top: 0, left: 0, height, width }, 1, { shades }, width);
    heatmap.outline({ top: query.row, left: query.column, height: 1, width: 1 });
    heatmap.readout.textContent = `Query ${tokenAt(query)} is in row ${query.row}, column ${query.column}. Click to choose another.`;
  };
  /** @param {import("./heatmap.js").Cell} cell */
  const choose = (cell) => {
    [query, place] = [cell, { down: cell.row / height, across: cell.column / width }];
    draw();
  };
  heatmap.onPoint = (cell, gesture) => {
    if (gesture !== "hover") choose(cell);
    heatmap.readout.textContent = describePair(picture, tokenAt(query), tokenAt(cell));
  };
  heatmap.onArrow = (rows, columns) => {
    choose({ row: clamp(query.row + rows, 0, height - 1), column: clamp(query.column + columns, 0, width - 1) });
  };
  heatmap.area.style.aspectRatio = `${width} / ${height}`;
  draw();
}
