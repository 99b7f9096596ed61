// Says in words how a run went, and what its score function did.

import { rounded, whole } from "../numbers.js";

/** @typedef {import("./effects.js").Effects} Effects */
/** @typedef {{ state: "done" | "warned" | "failed", message: string }} Verdict */

/** The gap between neighbouring 32-bit floats, as a share of their size. */
const EPSILON = 2 ** -23;
/** How many such gaps the steps of a kernel can plausibly add up to. */
const ROUNDINGS = 16;

/** @param {number} count @param {string} one @param {string} many */
const counted = (count, one, many) => `${whole(count)} ${count === 1 ? one : many}`;

/**
 * Why there are no weights to draw.
 * @param {Effects} [effects]
 */
export function spoiledWeights(effects) {
  if (!effects) return "The weights of some queries do not add up to 1. “Check your GPU” can tell more.";
  if (!effects.firstNotFinite) return "The score function returned scores too large for the weights to add up to 1.";
  const { query, key } = effects.firstNotFinite;
  return (
    `The score function returned infinity or NaN for ${counted(effects.notFinite, "pair", "pairs")}, first for query ${query} ` +
    `and key ${key}. Look for a division by 0, an overflow, or a root or logarithm of a negative number.`
  );
}

/** @param {Effects} effects */
function deeds({ hidden, emptyRows, underflows }) {
  const sentences = [];
  if (hidden) sentences.push(`The score function hides ${counted(hidden, "pair", "pairs")}.`);
  if (emptyRows) sentences.push(`It leaves ${counted(emptyRows, "query", "queries")} with no key, and so with an output of 0.`);
  if (underflows) sentences.push(`The scores lie so far apart that ${counted(underflows, "weight rounds", "weights round")} to 0.`);
  return sentences;
}

/** @param {number} error @param {Effects} effects */
function causeOfError(error, { largest }) {
  if (!Number.isFinite(error)) return "The output is not finite. The score function may return infinity or NaN in another head.";
  const cause =
    error <= ROUNDINGS * EPSILON * largest
      ? `The score function returns scores as large as ${rounded(largest)}, which 32-bit floats round coarsely.`
      : "A score function that is steep or jumps can magnify rounding.";
  return `The two kernels differ by more than is allowed. ${cause}`;
}

/**
 * @param {string} adapter
 * @param {import("./comparison.js").Comparison} comparison
 * @param {Effects} [effects]
 * @returns {Verdict}
 */
export function verdictOn(adapter, { error, matches }, effects) {
  const ran = `Ran on ${adapter}.`;
  if (!effects) {
    if (matches) return { state: "done", message: ran };
    return { state: "failed", message: `The output's error is larger than allowed. “Check your GPU” can tell more. ${ran}` };
  }
  if (matches) return { state: effects.emptyRows ? "warned" : "done", message: [ran, ...deeds(effects)].join(" ") };
  const message = [causeOfError(error, effects), ...deeds(effects), ran].join(" ");
  return { state: Number.isFinite(error) ? "warned" : "failed", message };
}
