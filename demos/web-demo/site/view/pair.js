// Says in words what a picture holds for one query and one key.

import { HIDDEN } from "../shades.js";
import { rounded } from "./dom.js";

/**
 * @param {import("../worker/picture.js").Picture} picture
 * @param {number} query
 * @param {number} key
 */
export function describePair({ tokens, weights, shades, keysSeen }, query, key) {
  const [pair, place] = [`Query ${query}, key ${key}`, query * tokens + key];
  if (shades[0][place] === HIDDEN) return `${pair}: hidden by the pattern.`;
  if (weights[place] === 0) return `${pair}: weight 0.`;
  return `${pair}: weight ${rounded(weights[place])}, or ${rounded(weights[place] * keysSeen[query])}× an even share.`;
}
