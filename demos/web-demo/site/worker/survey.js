// Checks and times the adapter, and writes a report line by line.

import { withCall } from "./problem.js";

const SIZES = { heads: 8, headSize: 64 };
/** The input grows within these lengths until a call takes this long, so any adapter has work enough. */
const [FEWEST_TOKENS, MOST_TOKENS, ENOUGH_MILLISECONDS] = [512, 8192, 25];
/** The library does not say beforehand how many checks it has. Only the progress bar uses this. */
const USUAL_CHECKS = 17;

/** @param {number} number */
const rounded = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

/** @param {import("./worker.js").Job} job */
async function checkKernels({ demo, begin, tell }) {
  let [checks, faults] = [0, 0];
  const beginNext = () => {
    const share = Math.min(1, checks / USUAL_CHECKS) * 0.8;
    begin(`Checking the GPU: compiling and running check ${checks + 1}`, [share, share], 1);
  };
  tell({ line: "\nKernels, with their largest error against 64-bit floats on the CPU." });
  tell({ line: "A larger error is allowed in f16, and where the results are large." });
  beginNext();
  await demo.checkKernels((verdict) => {
    const { kernel, problem, error, fault } = verdict;
    verdict.free();
    const columns = [fault ? "FAILED" : "ok    ", (error?.toExponential(1) ?? "").padEnd(7), kernel.padEnd(8), problem];
    tell({ line: `  ${columns.join("  ")}${fault ? `: ${fault}` : ""}` });
    [checks, faults] = [checks + 1, faults + Number(Boolean(fault))];
    beginNext();
  });
  tell({ line: `${checks - faults} of ${checks} checks passed.` });
  return faults;
}

/** @param {import("./worker.js").Job} job */
async function timeCalls({ demo, begin, tell }) {
  /** @type {import("../choices/settings.js").Settings} */
  const dense = { tokens: FEWEST_TOKENS, pattern: { key: "full", values: {} }, scheme: { key: "none", values: {} } };
  /** @param {string} name @param {number} step @param {object} changes */
  const time = (name, step, changes) => {
    begin(`Timing the GPU: ${name}`, [0.8 + step * 0.04, 0.84 + step * 0.04], 2);
    return withCall({ ...dense, ...changes }, SIZES, (call) => demo.milliseconds(call));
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
  begin("Timing the GPU: its peak speed", [0.96, 0.96], 1);
  tell({ line: `A shader that only multiplies and adds reaches ${rounded((await demo.peakFlops()) / 1e9)} GFLOP/s.` });
}

/** @param {import("./worker.js").Job} job */
export async function survey(job) {
  const kind = job.demo.isSoftware ? ", a software adapter: its times say nothing about a GPU" : "";
  job.tell({ line: `wgpu-attention on WebGPU, with its default limits\nAdapter: ${job.adapter}${kind}` });
  job.tell({ line: `Browser: ${navigator.userAgent}` });
  const faults = await checkKernels(job);
  await timeCalls(job);
  job.tell({ faults });
}
