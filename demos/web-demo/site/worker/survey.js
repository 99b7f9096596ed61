// Checks and times the adapter, and writes a report line by line.

import { rounded } from "../numbers.js";
import { problemOf } from "./problem.js";
import { millisecondsOf } from "./timing.js";

const SIZES = { heads: 8, headSize: 64 };
/** The input grows within these lengths until a call takes this long, so any adapter has work enough. */
const [FEWEST_TOKENS, MOST_TOKENS, ENOUGH_MILLISECONDS] = [512, 8192, 25];
/** The library does not say beforehand how many checks it has. Only the progress bar uses this. */
const USUAL_CHECKS = 21;

/** @param {import("./worker.js").Job} job */
async function checkKernels({ engine, signal, begin, tell }) {
  let [checks, faults] = [0, 0];
  const beginNext = () => {
    const share = Math.min(1, checks / USUAL_CHECKS) * 0.8;
    begin(`Checking the GPU: compiling and running check ${checks + 1}`, [share, share]);
  };
  tell({ line: "\nKernels, with their largest error against 64-bit floats on the CPU." });
  tell({ line: "A larger error is allowed in f16, and where the results are large." });
  beginNext();
  /** @param {import("../pkg/src/api.js").Verdict} verdict */
  const onVerdict = ({ kernel, problem, error, fault }) => {
    const columns = [fault ? "FAILED" : "ok    ", (error?.toExponential(1) ?? "").padEnd(7), kernel.padEnd(8), problem];
    tell({ line: `  ${columns.join("  ")}${fault ? `: ${fault}` : ""}` });
    [checks, faults] = [checks + 1, faults + Number(Boolean(fault))];
    beginNext();
  };
  await engine.check({ signal, onVerdict });
  tell({ line: `${checks - faults} of ${checks} checks passed.` });
  return faults;
}

/** @param {import("./worker.js").Job} job */
async function timeCalls({ engine, begin, tell }) {
  /** @type {import("../choices/settings.js").Settings} */
  const dense = { tokens: FEWEST_TOKENS, pattern: { key: "full", values: {} }, scheme: { key: "none", values: {} } };
  /** @param {string} name @param {number} step @param {object} changes */
  const time = (name, step, changes) => {
    const options = begin(`Timing the GPU: ${name}`, [0.8 + step * 0.04, 0.84 + step * 0.04], 2);
    return millisecondsOf(engine, problemOf({ ...dense, ...changes }, SIZES), options);
  };
  let denseTime = await time("every key", 0, {});
  while (denseTime < ENOUGH_MILLISECONDS && dense.tokens < MOST_TOKENS) {
    dense.tokens *= 2;
    denseTime = await time("every key", 0, {});
  }
  const { heads, headSize } = SIZES;
  /** @param {string} name @param {number} milliseconds @param {string} note */
  const row = (name, milliseconds, note) =>
    tell({ line: `  ${name.padEnd(26)}${rounded(milliseconds).padStart(7)} ms  ${note}` });
  tell({ line: `\nOne call in f32, on ${dense.tokens} tokens, with ${heads} heads of ${headSize} numbers each` });
  row("every key", denseTime, `${rounded((4 * heads * headSize * dense.tokens ** 2) / denseTime / 1e6)} GFLOP/s`);

  const reach = dense.tokens / 16;
  const others = {
    "causal": { pattern: { key: "causal", values: {} } },
    [`window of ${reach} each side`]: { pattern: { key: "window", values: { left: reach, right: reach } } },
    "every key, with T5": { scheme: { key: "t5", values: { buckets: 32, farthest: 128 } } },
  };
  for (const [step, [name, changes]] of Object.entries(others).entries()) {
    const milliseconds = await time(name, step + 1, changes);
    row(name, milliseconds, `${rounded(denseTime / milliseconds)}× as fast as every key`);
  }
  begin("Timing the GPU: its peak speed", [0.96, 0.96]);
  tell({ line: `A shader that only multiplies and adds reaches ${rounded((await engine.peakFlops()) / 1e9)} GFLOP/s.` });
}

/**
 * @param {import("./worker.js").Job} job
 * @returns {Promise<import("./verdict.js").Verdict>}
 */
export async function survey(job) {
  const subgroups = job.engine.device.features.has("subgroups") ? "with" : "without";
  job.tell({ line: `wgpu-attention on WebGPU, with its default limits and ${subgroups} subgroups\nAdapter: ${job.adapter}` });
  job.tell({ line: `Browser: ${navigator.userAgent}` });
  const faults = await checkKernels(job);
  await timeCalls(job);
  if (faults > 0) return { state: "failed", message: `${faults} of the checks failed. The report says which.` };
  return { state: "done", message: "Every check passed." };
}
