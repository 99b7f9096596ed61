// Draws weights on a logarithmic colour scale.

/** The scale runs from ten to minus this power, up to 1. */
const DECADES = 4;
const HIDDEN = [8, 9, 13];
const STOPS = [
  [34, 30, 84],
  [112, 44, 140],
  [214, 72, 106],
  [252, 164, 76],
  [255, 248, 200],
];

/** @param {number} weight */
function colour(weight) {
  if (weight <= 0) return HIDDEN;
  const place = Math.max(0, 1 + Math.log10(weight) / DECADES) * (STOPS.length - 1);
  const below = Math.min(Math.floor(place), STOPS.length - 2);
  return STOPS[below].map((low, channel) => low + (STOPS[below + 1][channel] - low) * (place - below));
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Float32Array} weights row by row
 * @param {number} columns
 */
export function drawWeights(canvas, weights, columns) {
  const image = new ImageData(columns, weights.length / columns);
  image.data.fill(255);
  weights.forEach((weight, index) => image.data.set(colour(weight), 4 * index));
  [canvas.width, canvas.height] = [image.width, image.height];
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  canvas.classList.toggle("enlarged", columns < canvas.clientWidth);
}

/** @param {HTMLCanvasElement} canvas */
export function drawScale(canvas) {
  const steps = 128;
  const weightAt = (/** @type {number} */ step) => 10 ** (DECADES * (step / (steps - 1) - 1));
  drawWeights(canvas, Float32Array.from({ length: steps }, (_, step) => weightAt(step)), steps);
}
