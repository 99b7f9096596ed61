// Draws, checks and times the call that some settings stand for.

import { visiblePairs } from "../pkg/src/index.js";
import { VISIBLE } from "../shades.js";
import { compareKernels, compareWithReference } from "./comparison.js";
import { examine } from "./effects.js";
import { pictureOf } from "./picture.js";
import { problemOf } from "./problem.js";
import { millisecondsOf } from "./timing.js";
import { spoiledWeights, verdictOn } from "./verdict.js";

/**
 * @typedef {object} Figures
 * @property {import("./comparison.js").Comparison} [comparison]
 * @property {number} [milliseconds]
 * @property {number} [denseMilliseconds] With every key visible.
 */

const SIZES = { heads: 4, headSize: 32 };

/**
 * Whether the weights of each query that sees a key add up to about 1.
 * @param {Float32Array} weights
 * @param {Uint8Array} sight
 * @param {number} tokens
 */
function areWeights(weights, sight, tokens) {
  for (let row = 0; row < weights.length; row += tokens) {
    const sum = weights.subarray(row, row + tokens).reduce((sum, weight) => sum + weight);
    const due = Number(sight.subarray(row, row + tokens).includes(VISIBLE));
    if (!(Math.abs(sum - due) < 0.01)) return false;
  }
  return true;
}

/**
 * Sends the picture of the first head, and returns what the score function did to it, if there is one.
 * @param {import("./worker.js").Job} job
 * @param {import("../choices/settings.js").Settings} settings
 * @param {import("../pkg/src/api.js").RunOptions} options
 */
async function draw({ engine, tell }, settings, options) {
  const problem = problemOf(settings, { ...SIZES, heads: 1 });
  const { description, arrays } = problem;
  const attended = await engine.attend(description, arrays, { ...options, weights: true });
  const weights = /** @type {Required<typeof attended>} */ (attended).weights.data;
  const sight = await visiblePairs({ ...description, custom: undefined }, arrays);
  const effects = description.custom && (await examine(engine, problem, { weights, sight }, options));
  if (effects?.notFinite || !areWeights(weights, sight, settings.tokens)) throw new Error(spoiledWeights(effects));
  const picture = pictureOf(weights, sight, settings.tokens);
  tell({ picture }, [weights, sight, ...picture.levels.map(({ shades }) => shades)].map(({ buffer }) => buffer));
  return effects;
}

/**
 * @param {import("./worker.js").Job} job
 * @param {import("../choices/settings.js").Settings} settings
 */
export async function run(job, settings) {
  const { engine, adapter, begin, tell } = job;
  const [isDense, hasFunction] = [settings.pattern.key === "full", settings.score !== undefined];
  const [steps, calls] = [isDense ? 3 : 4, hasFunction ? 2 : 1];
  /** @param {number} step @param {string} what @param {number} submissions */
  const beginStep = (step, what, submissions) =>
    begin(`Step ${step} of ${steps}: ${what}`, [(step - 1) / steps, step / steps], submissions);

  const effects = await draw(job, settings, beginStep(1, "compiling, and computing the weights", calls));

  const problem = problemOf(settings, SIZES);
  const compare = hasFunction ? compareKernels : compareWithReference;
  const comparison = await compare(engine, problem, beginStep(2, "checking the output", calls));
  tell({ figures: { comparison } });

  const milliseconds = await millisecondsOf(engine, problem, beginStep(3, "timing the call", 2));
  tell({ figures: { comparison, milliseconds } });

  let denseMilliseconds = milliseconds;
  if (!isDense) {
    const dense = problemOf({ ...settings, pattern: { key: "full", values: {} } }, SIZES);
    denseMilliseconds = await millisecondsOf(engine, dense, beginStep(4, "timing it with every key visible", 2));
  }
  tell({ figures: { comparison, milliseconds, denseMilliseconds } });
  return verdictOn(adapter, comparison, effects);
}
