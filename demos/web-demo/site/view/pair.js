// Says in words what a picture holds for one query and one key.

import { rounded } from "../numbers.js";
import { HIDDEN_BY_FUNCTION, HIDDEN_BY_PATTERN } from "../shades.js";

/**
 * @param {import("../worker/picture.js").Picture} picture
 * @param {number} query
 * @param {number} key
 */
export function describePair({ tokens, weights, sight, keysSeen }, query, key) {
  const [pair, place] = [`Query ${query}, key ${key}`, query * tokens + key];
  const weight = weights[place];
  if (weight > 0) return `${pair}: weight ${rounded(weight)}, or ${rounded(weight * keysSeen[query])}× an even share.`;
  if (sight[place] === HIDDEN_BY_PATTERN) return `${pair}: hidden by the pattern.`;
  if (sight[place] === HIDDEN_BY_FUNCTION) return `${pair}: hidden by the score function.`;
  return `${pair}: visible, but its weight rounds to 0.`;
}
