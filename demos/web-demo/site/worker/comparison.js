// Compares a call's output with the same result, computed in another way.

import { reference } from "../pkg/src/index.js";

/**
 * @typedef {object} Comparison
 * @property {number} error The largest difference. It is not finite unless both results are.
 * @property {number} allowed
 * @property {boolean} matches
 * @property {number} [rows] The queries that the reference computed, or none for another kernel.
 */

/** The library's tolerance for f32. */
const TOLERANCE = 5e-5;
/** The reference is slow, and cannot be stopped. */
const CHECKED_ROWS = 32;

/**
 * @param {Float32Array} found
 * @param {Float32Array | Float64Array} expected
 * @returns {Comparison}
 */
function compared(found, expected) {
  let [error, largest] = [0, 1];
  for (let place = 0; place < expected.length; place++) {
    error = Math.max(error, Math.abs(found[place] - expected[place]));
    if (Number.isFinite(expected[place])) largest = Math.max(largest, Math.abs(expected[place]));
  }
  return { error, allowed: TOLERANCE * largest, matches: error <= TOLERANCE * largest };
}

/**
 * @param {import("../pkg/src/api.js").Engine} engine
 * @param {import("./problem.js").Problem} problem
 * @param {import("../pkg/src/api.js").RunOptions} options
 * @returns {Promise<Comparison>}
 */
export async function compareWithReference(engine, { description, arrays }, options) {
  const { data, shape } = (await engine.attend(description, arrays, options)).output;
  const [, heads, tokens, size] = shape;
  const rows = new Uint32Array(CHECKED_ROWS).map((_, n) => (n * (tokens - 1)) / (CHECKED_ROWS - 1));
  const found = new Float32Array(heads * rows.length * size).map((_, place) => {
    const line = Math.floor(place / size);
    return data[(Math.floor(line / rows.length) * tokens + rows[line % rows.length]) * size + (place % size)];
  });
  return { ...compared(found, await reference(description, arrays, { rows })), rows: rows.length };
}

/**
 * The fused kernel against the staged one, for WGSL that the reference cannot run.
 * @type {typeof compareWithReference}
 */
export async function compareKernels(engine, { description, arrays }, options) {
  const fused = await engine.attend(description, arrays, { ...options, kernel: "fused" });
  const staged = await engine.attend(description, arrays, { ...options, kernel: "staged" });
  return compared(fused.output.data, staged.output.data);
}
