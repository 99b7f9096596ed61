// The mean weight at each distance, which shows a position scheme however thin the pattern is.

import { strengthTicks } from "./colours.js";
import { whole } from "./dom.js";
import { clamp } from "./heatmap.js";
import { Plot } from "./plot.js";

/** About this far, distances are evenly spaced. Past it they crowd together, as on a logarithmic axis. */
const NEAR = 4;
/** The canvas's size. It is finer than any screen shows it. */
const [WIDTH, HEIGHT] = [1600, 500];

const plot = new Plot("distances", "Distance from the query to the key", "Even shares");
Object.assign(plot.canvas, { width: WIDTH, height: HEIGHT });

/** @param {import("../worker/picture.js").Picture} [picture] none clears the plot */
export function showDistances(picture) {
  plot.clear();
  if (!picture) return;
  const { tokens, byDistance, scale } = picture;
  const high = Math.ceil(Math.max(scale[1], ...byDistance.filter(Number.isFinite)));
  const low = scale[0];
  /** @param {number} distance */
  const across = (distance) => 0.5 + Math.asinh(distance / NEAR) / Math.asinh(tokens / NEAR) / 2;

  plot.pen.fillStyle = getComputedStyle(plot.canvas).color;
  byDistance.forEach((strength, place) => {
    if (Number.isNaN(strength)) return;
    const distance = place - (tokens - 1);
    const [left, right] = [distance - 0.5, distance + 0.5].map((edge) => Math.round(WIDTH * across(edge)));
    const height = HEIGHT * clamp((strength - low) / (high - low), 0.015, 1);
    plot.pen.fillRect(left, HEIGHT - height, Math.max(1, right - left), height);
  });
  const distances = [-512, -64, -8, 0, 8, 64, 512].filter((distance) => Math.abs(distance) <= tokens);
  plot.showTicks(
    distances.map((distance) => ({ place: across(distance), label: whole(distance).replace("-", "−") })),
    strengthTicks([low, high]).map(({ place, label }) => ({ place: 1 - place, label })),
  );
}
