// One query's weights, laid out on the image that the tokens make.

import { imageShape } from "../choices/settings.js";
import { element } from "./dom.js";
import { clamp, Heatmap } from "./heatmap.js";
import { describePair } from "./pair.js";

const heatmap = new Heatmap("image", "Column of the image", "Row of the image");

/**
 * @param {import("../worker/picture.js").Picture | undefined} picture none clears the plot
 * @param {boolean} isGrid
 */
export function showImage(picture, isGrid) {
  element("image-figure").hidden = !isGrid;
  heatmap.clear();
  if (!picture || !isGrid) return;
  const [height, width] = imageShape(picture.tokens);
  let query = { row: height / 2, column: width / 2 };
  /** @param {import("./heatmap.js").Cell} cell */
  const tokenAt = ({ row, column }) => row * width + column;
  const draw = () => {
    const shades = picture.shades[0].subarray(tokenAt(query) * picture.tokens);
    heatmap.draw({ top: 0, left: 0, height, width }, 1, (row, column) => shades[tokenAt({ row, column })]);
    heatmap.outline({ top: query.row, left: query.column, height: 1, width: 1 });
    heatmap.readout.textContent = `Query ${tokenAt(query)} is in row ${query.row}, column ${query.column}. Click to choose another.`;
  };
  heatmap.onPoint = (cell, { buttons }) => {
    if (buttons === 1) {
      query = cell;
      draw();
    }
    heatmap.readout.textContent = describePair(picture, tokenAt(query), tokenAt(cell));
  };
  heatmap.onArrow = (rows, columns) => {
    query = { row: clamp(query.row + rows, 0, height - 1), column: clamp(query.column + columns, 0, width - 1) };
    draw();
  };
  heatmap.area.style.aspectRatio = `${width} / ${height}`;
  draw();
}
