// The mean weight at each distance, which shows a position scheme however thin the pattern is.

import { clamp, whole } from "../numbers.js";
import { strengthTicks } from "./colours.js";
import { element } from "./dom.js";
import { Plot } from "./plot.js";

/** The canvas's size. It is finer than any screen shows it. */
const [WIDTH, HEIGHT] = [1600, 500];
/** Fainter means get the lowest bar, which leaves the height to those that matter. */
const LEAST_STRENGTH = -12;

const plot = new Plot("distances", "Distance from the query to the key", "Even shares");
Object.assign(plot.canvas, { width: WIDTH, height: HEIGHT });
const reachList = element("reach", HTMLSelectElement);

/** @param {import("../worker/picture.js").Picture} [picture] none clears the plot */
export function showDistances(picture) {
  plot.clear();
  reachList.oninput = () => showDistances(picture);
  if (!picture) return;
  const { tokens, byDistance } = picture;
  const reach = Math.min(Number(reachList.value), tokens);
  const farthest = Math.min(reach, tokens - 1);
  const strengths = byDistance.subarray(tokens - 1 - farthest, tokens + farthest);
  const finite = strengths.filter(Number.isFinite);
  const [low, high] = [Math.max(LEAST_STRENGTH, Math.floor(Math.min(-1, ...finite))), Math.ceil(Math.max(1, ...finite))];
  /** @param {number} distance */
  const across = (distance) => 0.5 + distance / (2 * reach + 1);

  plot.pen.fillStyle = getComputedStyle(plot.canvas).color;
  strengths.forEach((strength, place) => {
    if (Number.isNaN(strength)) return;
    const [left, right] = [-0.5, 0.5].map((edge) => Math.round(WIDTH * across(place - farthest + edge)));
    const height = HEIGHT * clamp((strength - low) / (high - low), 0.015, 1);
    plot.pen.fillRect(left, HEIGHT - height, Math.max(1, right - left), height);
  });
  const distances = [-reach, -reach / 2, 0, reach / 2, reach];
  plot.showTicks(
    distances.map((distance) => ({ place: across(distance), label: whole(distance).replace("-", "−") })),
    strengthTicks([low, high]).map(({ place, label }) => ({ place: 1 - place, label })),
  );
}
