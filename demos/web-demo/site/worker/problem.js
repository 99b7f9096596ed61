// Turns settings into a call on seeded inputs.

import { PATTERNS } from "../choices/patterns.js";
import { SCHEMES, SHARED } from "../choices/schemes.js";

/** @typedef {import("../choices/schemes.js").Table} Table */

/**
 * @typedef {object} Problem
 * @property {import("../pkg/src/api.js").Description} description
 * @property {Record<string, { data: Float32Array, shape: number[] }>} arrays
 */

/**
 * @param {Table} table
 * @param {number} seed
 */
function fill({ shape, at }, seed) {
  const values = new Float32Array(shape.reduce((count, length) => count * length));
  const index = shape.map(() => 0);
  let state = Math.imul(seed, 0x9e3779b9);
  for (let place = 0; place < values.length; place++) {
    // Marsaglia's xorshift.
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    values[place] = at(index, state / 2 ** 31);
    for (let axis = shape.length - 1; axis >= 0 && ++index[axis] === shape[axis]; axis--) index[axis] = 0;
  }
  return values;
}

/**
 * The first head has the same inputs whatever the number of heads.
 * @param {import("../choices/settings.js").Settings} settings
 * @param {{ heads: number, headSize: number }} sizes
 * @returns {Problem}
 */
export function problemOf({ tokens, pattern, scheme, score }, { heads, headSize }) {
  const { tables, ...terms } = SCHEMES[scheme.key].describe(scheme.values, { tokens, heads, headSize });
  const custom = score === undefined ? undefined : { score: score.toWellFormed() };
  /** @type {Table} */
  const noise = { shape: [1, heads, tokens, headSize], at: (_, noise) => noise };
  const shared = SHARED * Math.sqrt(headSize);
  /** @type {Table} */
  const aligned = { ...noise, at: (index, noise) => (index[3] === 0 ? shared : noise) };
  const arrays = Object.entries({ q: aligned, k: aligned, v: noise, ...tables }).map(([name, table], number) => [
    name,
    { data: fill(table, number + 1), shape: table.shape },
  ]);
  return {
    description: { ...PATTERNS[pattern.key].describe(pattern.values, tokens), ...terms, custom },
    arrays: Object.fromEntries(arrays),
  };
}
