// Draws, checks and times the call that some settings stand for.

import { pictureOf } from "./picture.js";
import { withCall } from "./problem.js";

/**
 * @typedef {object} Figures
 * @property {{ error: number, allowed: number, matches: boolean, rows?: number }} [comparison]
 *   With the reference on `rows` queries, or else with the other kernel.
 * @property {number} [milliseconds]
 * @property {number} [denseMilliseconds] With every key visible.
 */

const SIZES = { heads: 4, headSize: 32 };
/** The reference is slow, and cannot be stopped. */
const CHECKED_ROWS = 32;

/**
 * @param {import("./worker.js").Job} job
 * @param {import("../choices/settings.js").Settings} settings
 */
export async function run({ demo, begin, tell }, settings) {
  const { tokens, score } = settings;
  const isDense = settings.pattern.key === "full";
  const steps = isDense ? 3 : 4;
  /** @param {number} step @param {string} what @param {number} submissions */
  const beginStep = (step, what, submissions) =>
    begin(`Step ${step} of ${steps}: ${what}`, [(step - 1) / steps, step / steps], submissions);

  beginStep(1, "compiling, and computing the weights", 1);
  await withCall(settings, { ...SIZES, heads: 1 }, async (call) => {
    const weights = await demo.weights(call);
    if (!weights.every(Number.isFinite)) {
      const hint = score === undefined ? "" : " The score function must return a finite number for every pair.";
      throw new Error(`Some weights are not numbers.${hint}`);
    }
    const picture = pictureOf(weights, call.visible(), tokens);
    tell({ picture }, [weights, ...picture.shades].map(({ buffer }) => buffer));
  });

  /** @type {Figures} */
  const figures = {};
  await withCall(settings, SIZES, async (call) => {
    beginStep(2, "checking the output", score === undefined ? 1 : 2);
    const rows = new Uint32Array(CHECKED_ROWS).map((_, n) => (n * (tokens - 1)) / (CHECKED_ROWS - 1));
    const found = await (score === undefined ? demo.compareWithReference(call, rows) : demo.compareKernels(call));
    const { error, allowed, matches } = found;
    found.free();
    figures.comparison = { error, allowed, matches, rows: score === undefined ? rows.length : undefined };
    tell({ figures });

    beginStep(3, "timing the call", 2);
    figures.milliseconds = await demo.milliseconds(call);
    tell({ figures });
  });

  if (isDense) {
    figures.denseMilliseconds = figures.milliseconds;
  } else {
    beginStep(4, "timing it with every key visible", 2);
    const dense = { ...settings, pattern: { key: "full", values: {} } };
    figures.denseMilliseconds = await withCall(dense, SIZES, (call) => demo.milliseconds(call));
  }
  tell({ figures });
}
