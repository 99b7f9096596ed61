// Does all that takes a look at every pair, so that the page only has to copy what fits the screen.

import { FULL, HIDDEN, STRONGEST, VISIBLE, WEAKEST, ZERO } from "../shades.js";

/**
 * @typedef {object} Level
 * @property {Uint8Array} shades of each dot's visible pairs
 * @property {Uint8Array} [fill] the share of each dot's pairs that are visible, up to `FULL`, if it has several
 */

/**
 * A pair's *strength* is the base-2 logarithm of its weight over an even share of its query's keys.
 * Unlike the weight, it does not fall with the length, and compares global rows with the others.
 * @typedef {object} Picture
 * @property {number} tokens
 * @property {Float32Array} weights row by row
 * @property {Uint32Array} keysSeen by each query
 * @property {Uint8Array} sight for each pair, whether it is visible, or what hides it
 * @property {number[]} scale the strengths at the two ends of the colour scale
 * @property {Level[]} levels each half as wide and high as the one before, from one dot for each pair
 * @property {Float32Array} byDistance the strength of the mean share, from `1 - tokens` on, or NaN with no pair
 */

/** Fainter weights all get the scale's first colour, which leaves the rest to those that matter. */
const LEAST_STRENGTH = -10;
/** The shares of the pairs that may lie below the scale, and above it. */
const OUTLIERS = [0.01, 0.001];
/** The side of the smallest picture. */
const FEWEST_DOTS = 64;

/**
 * @param {Float32Array} strengths
 * @param {number} tokens
 */
function fittedScale(strengths, tokens) {
  // Bin `n` starts at the strength `LEAST_STRENGTH + n`.
  const bins = new Uint32Array(Math.log2(tokens) - LEAST_STRENGTH + 1);
  for (const strength of strengths) {
    if (strength > -Infinity) bins[Math.floor(Math.max(0, strength - LEAST_STRENGTH))]++;
  }
  let total = 0;
  const upTo = bins.map((count) => (total += count));
  const [low, high] = [OUTLIERS[0], 1 - OUTLIERS[1]].map((share) => upTo.findIndex((count) => count >= share * total));
  return [Math.min(-1, LEAST_STRENGTH + low), Math.max(1, LEAST_STRENGTH + high + 1)];
}

/**
 * One dot for each square of pairs.
 * @param {Uint8Array} shades
 * @param {number} tokens
 * @param {number} side
 * @returns {Level}
 */
function pooled(shades, tokens, side) {
  const dots = tokens / side;
  const level = { shades: new Uint8Array(dots * dots), fill: new Uint8Array(dots * dots) };
  for (let dot = 0; dot < dots * dots; dot++) {
    const corner = side * (Math.floor(dot / dots) * tokens + (dot % dots));
    let sum = 0, weighted = 0, visible = 0;
    for (let row = corner; row < corner + side * tokens; row += tokens) {
      for (let pair = row; pair < row + side; pair++) {
        if (shades[pair] !== HIDDEN) visible++;
        if (shades[pair] < WEAKEST) continue;
        sum += shades[pair];
        weighted++;
      }
    }
    level.shades[dot] = weighted ? Math.round(sum / weighted) : visible ? ZERO : HIDDEN;
    level.fill[dot] = Math.round((FULL * visible) / side ** 2);
  }
  return level;
}

/**
 * @param {Float32Array} weights
 * @param {Uint8Array} sight
 * @param {number} tokens
 * @returns {Picture}
 */
export function pictureOf(weights, sight, tokens) {
  const keysSeen = new Uint32Array(tokens);
  const strengths = new Float32Array(weights.length);
  const [sums, counts] = [new Float64Array(2 * tokens - 1), new Uint32Array(2 * tokens - 1)];
  for (let query = 0; query < tokens; query++) {
    const row = query * tokens;
    for (let key = 0; key < tokens; key++) keysSeen[query] += Number(sight[row + key] === VISIBLE);
    for (let key = 0; key < tokens; key++) {
      const shares = weights[row + key] * keysSeen[query];
      strengths[row + key] = Math.log2(shares);
      sums[key - query + tokens - 1] += shares;
      counts[key - query + tokens - 1] += Number(sight[row + key] === VISIBLE);
    }
  }
  const [low, high] = fittedScale(strengths, tokens);
  const shades = sight.map((seen, pair) => {
    // A weight that the device gave is drawn, whatever the pattern says.
    if (weights[pair] === 0) return seen === VISIBLE ? ZERO : HIDDEN;
    const place = Math.min(1, Math.max(0, (strengths[pair] - low) / (high - low)));
    return Math.round(WEAKEST + place * (STRONGEST - WEAKEST));
  });
  /** @type {Level[]} */
  const levels = [{ shades }];
  for (let side = 2; tokens / side >= FEWEST_DOTS; side *= 2) levels.push(pooled(shades, tokens, side));
  const byDistance = Float32Array.from(sums, (sum, place) => Math.log2(sum / counts[place]));
  return { tokens, weights, keysSeen, sight, scale: [low, high], levels, byDistance };
}
