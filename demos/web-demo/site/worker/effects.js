// Finds out what a score function does. Weights alone cannot tell a hidden pair from an underflow, so a
// second call runs the function with each result mapped to a small score, which its weight gives back.

import { withoutComments } from "../choices/score.js";
import { AttentionError } from "../pkg/src/index.js";
import { HIDDEN_BY_FUNCTION, VISIBLE } from "../shades.js";

/**
 * What the function did to the pairs of the first head that the pattern shows.
 * @typedef {object} Effects
 * @property {number} hidden
 * @property {number} emptyRows The queries whose keys it all hides.
 * @property {number} underflows The visible pairs whose weight is 0.
 * @property {number} largest The greatest size of a score that has a weight worth counting.
 * @property {number} notFinite The pairs that got NaN or plus infinity.
 * @property {{ query: number, key: number }} [firstNotFinite]
 */

/** A result maps to the base-2 logarithm of its size over this, which is at most 32. */
const SQUEEZE = 4;
/** What NaN and plus infinity map to. */
const NOT_FINITE = 40;
/** A smaller weight cannot move the output by much. */
const LEAST_WEIGHT = 1e-6;
const RETURNS = /(?<!\p{XID_Continue})return(?!\p{XID_Continue})([^;]*);/gu;
const CANNOT_EXAMINE =
  "The page could not examine what the score function returns. Shorten it, or rename any variable that has the " +
  "name of one of WGSL's own functions or types.";

/**
 * Compilers may assume that no float is NaN, so this looks at the bits. It calls no function whose name
 * a variable is likely to have.
 * @param {string} body
 */
function probeOf(body) {
  const mapping = `
    let bits = bitcast<u32>(result);
    if bits == 0x7f800000u || (bits & 0x7fffffffu) > 0x7f800000u { return ${NOT_FINITE}.0; }
    if result <= -1e30 { return -1e30; }
    if result > 1.0 { return log2(result) / ${SQUEEZE}.0; }
    if result < -1.0 { return log2(-result) / ${SQUEEZE}.0; }
    return 0.0;`.replace(/\s+/g, " ");
  return withoutComments(body).replace(RETURNS, (_, value) => `{ let result = 1.0 * (${value});${mapping} }`);
}

/**
 * @param {import("../pkg/src/api.js").Engine} engine
 * @param {import("./problem.js").Problem} problem of one head, with a score function that has run
 * @param {{ weights: Float32Array, sight: Uint8Array }} pairs `sight` gets the pairs that the function hides
 * @param {import("../pkg/src/api.js").RunOptions} options
 * @returns {Promise<Effects>}
 */
export async function examine(engine, { description, arrays }, { weights, sight }, options) {
  const probe = { ...description, custom: { score: probeOf(description.custom?.score ?? "") } };
  const probed = await engine.attend(probe, arrays, { ...options, weights: true, lse: true }).catch((cause) => {
    const isAboutText = cause instanceof AttentionError && cause.argument?.startsWith("the custom score");
    throw isAboutText ? new Error(CANNOT_EXAMINE, { cause }) : cause;
  });
  const { weights: marks, lse } = /** @type {Required<typeof probed>} */ (probed);
  const tokens = lse.data.length;
  /** @type {Effects} */
  const effects = { hidden: 0, emptyRows: 0, underflows: 0, largest: 0, notFinite: 0 };
  for (let query = 0; query < tokens; query++) {
    for (let key = 0, pair = query * tokens; key < tokens; key++, pair++) {
      if (sight[pair] !== VISIBLE) continue;
      const mapped = Math.log(marks.data[pair]) + lse.data[query];
      if (marks.data[pair] === 0) {
        sight[pair] = HIDDEN_BY_FUNCTION;
        effects.hidden++;
      } else if (mapped > NOT_FINITE - 1) {
        effects.notFinite++;
        effects.firstNotFinite ??= { query, key };
      } else if (weights[pair] === 0) {
        effects.underflows++;
      } else if (weights[pair] >= LEAST_WEIGHT) {
        effects.largest = Math.max(effects.largest, 2 ** (SQUEEZE * mapped));
      }
    }
    const row = sight.subarray(query * tokens, (query + 1) * tokens);
    effects.emptyRows += Number(!row.includes(VISIBLE) && row.includes(HIDDEN_BY_FUNCTION));
  }
  return effects;
}
