// Does the page's work off the page's thread. A new request stops the one before it.

import { RELOAD } from "../advice.js";
import { AttentionError } from "../pkg/src/index.js";
import { answers, closeGpu, openGpu } from "./device.js";
import { run } from "./run.js";
import { survey } from "./survey.js";

/**
 * @typedef {{ kind: "run", settings: import("../choices/settings.js").Settings }
 *   | { kind: "survey" }
 *   | { kind: "stop" }} Request
 */

/** @typedef {{ message: string, argument?: string }} Failure */

/**
 * A request's last news is a verdict or a failure.
 * @typedef {object} News
 * @property {{ step: string, share: number }} [progress]
 * @property {import("./picture.js").Picture} [picture]
 * @property {import("./run.js").Figures} [figures] All that there are so far.
 * @property {string} [line] Of a survey's report.
 * @property {import("./verdict.js").Verdict} [verdict]
 * @property {Failure} [failure]
 */

/**
 * `begin` names a step, which fills a span of the progress bar in about so many submissions. It returns
 * the options for the step's calls.
 * @typedef {import("./device.js").Gpu & {
 *   signal: AbortSignal,
 *   tell: (news: News, handedOver?: Transferable[]) => void,
 *   begin: (step: string, span: number[], submissions?: number) => import("../pkg/src/api.js").RunOptions,
 * }} Job
 */

const LOST = "The browser took the GPU away from this page. Try again, and the page will ask for it anew.";

/** @type {import("./device.js").Gpu | undefined} */
let gpu;
let latest = new AbortController();
let queue = Promise.resolve();

/** Waits until the device is idle, so that work does not pile up on it. Tells whether it had to let a lost one go. */
async function dropIfLost() {
  if (!gpu || (await answers(gpu))) return false;
  closeGpu(gpu);
  gpu = undefined;
  return true;
}

/**
 * @param {unknown} error
 * @returns {Promise<Failure>}
 */
async function failureOf(error) {
  if (await dropIfLost()) return { message: LOST };
  if (!(error instanceof AttentionError)) return { message: error instanceof Error ? error.message : String(error) };
  return error.kind === "load" ? { message: RELOAD } : { message: error.message, argument: error.argument };
}

/**
 * @param {Request} request
 * @param {AbortSignal} signal
 * @param {Job["tell"]} tell
 */
async function serve(request, signal, tell) {
  if (request.kind === "stop" || signal.aborted) return;
  /** @type {Job["begin"]} */
  const begin = (step, [from, to], submissions = 1) => {
    signal.throwIfAborted();
    let ended = 0;
    /** @param {number} share */
    const onProgress = (share) => {
      tell({ progress: { step, share: from + (to - from) * Math.min(1, (ended + share) / submissions) } });
      ended += Number(share >= 1);
    };
    onProgress(0);
    return { signal, onProgress };
  };
  try {
    await dropIfLost();
    const job = { ...(gpu ??= await openGpu()), signal, tell, begin };
    tell({ verdict: await (request.kind === "run" ? run(job, request.settings) : survey(job)) });
  } catch (error) {
    tell({ failure: await failureOf(error) });
  }
}

self.addEventListener("message", ({ data: { id, request } }) => {
  latest.abort();
  const { signal } = (latest = new AbortController());
  queue = queue.then(() => serve(request, signal, (news, transfer = []) => self.postMessage({ id, news }, { transfer })));
});
