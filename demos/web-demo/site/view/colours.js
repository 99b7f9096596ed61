// The colour of each shade, and the legend that explains them.

import { whole } from "../numbers.js";
import { FULL, HIDDEN, STRONGEST, WEAKEST, ZERO } from "../shades.js";
import { element, make, percent } from "./dom.js";

/** Even the first stands out from black and from grey. */
const STOPS = [
  [58, 66, 200],
  [150, 62, 190],
  [226, 82, 120],
  [252, 166, 72],
  [255, 250, 205],
];

/** @param {number} shade */
function colourOf(shade) {
  if (shade === HIDDEN) return [0, 0, 0];
  if (shade === ZERO) return [62, 64, 70];
  const place = ((shade - WEAKEST) / (STRONGEST - WEAKEST)) * (STOPS.length - 1);
  const below = Math.min(Math.floor(place), STOPS.length - 2);
  return STOPS[below].map((low, channel) => Math.round(low + (STOPS[below + 1][channel] - low) * (place - below)));
}

const COLOURS = Array.from({ length: STRONGEST + 1 }, (_, shade) => colourOf(shade));
/** The brightness of a dot with one visible pair among many. With less, it could not be found. */
const FAINTEST = 0.2;

/**
 * A dot is as bright as it is full, so that a sparse pattern looks sparse at any length.
 * @param {ImageData} image
 * @param {number} dot
 * @param {number} shade
 */
export function paint({ data }, dot, shade, fill = FULL) {
  const brightness = FAINTEST + ((1 - FAINTEST) * fill) / FULL;
  for (let channel = 0; channel < 3; channel++) data[4 * dot + channel] = brightness * COLOURS[shade][channel];
  data[4 * dot + 3] = 255;
}

/**
 * Marks for a scale of strengths, as multiples of an even share.
 * @param {number[]} scale
 * @returns {import("./plot.js").Tick[]}
 */
export function strengthTicks([low, high]) {
  const step = Math.ceil((high - low) / 5);
  const ticks = [];
  for (let strength = Math.ceil(low / step) * step; strength <= high; strength += step) {
    const label = strength < 0 ? `1/${whole(2 ** -strength)}` : `${whole(2 ** strength)}×`;
    ticks.push({ place: (strength - low) / (high - low), label });
  }
  return ticks;
}

/** @param {number[]} [scale] none leaves the legend without numbers */
export function showLegend(scale) {
  /** @param {number[]} colour */
  const css = (colour) => `rgb(${colour.join(" ")})`;
  element("hidden-swatch").style.background = css(colourOf(HIDDEN));
  element("zero-swatch").style.background = css(colourOf(ZERO));
  element("scale").style.background = `linear-gradient(to right, ${STOPS.map(css).join(", ")})`;
  const marks = (scale ? strengthTicks(scale) : []).map(({ place, label }) => {
    const mark = make("span", {}, label);
    mark.style.left = percent(place);
    return mark;
  });
  element("scale-ticks").replaceChildren(...marks);
}
