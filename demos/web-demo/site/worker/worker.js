// Does the page's work off the page's thread. A new request stops the one before it.

import init, { Demo } from "../pkg/web_demo.js";
import { run } from "./run.js";
import { survey } from "./survey.js";

/**
 * @typedef {{ kind: "run", settings: import("../choices/settings.js").Settings }
 *   | { kind: "survey" }
 *   | { kind: "stop" }} Request
 */

/**
 * @typedef {object} News
 * @property {{ name: string, isSoftware: boolean }} [adapter]
 * @property {{ step: string, share: number }} [progress]
 * @property {import("./picture.js").Picture} [picture]
 * @property {import("./run.js").Figures} [figures] All that there are so far.
 * @property {string} [line] Of a survey's report.
 * @property {number} [faults] That a whole survey has found.
 * @property {true} [isDone]
 * @property {string} [failure]
 */

/**
 * @typedef {object} Job
 * @property {Demo} demo
 * @property {string} adapter
 * @property {(news: News, handedOver?: Transferable[]) => void} tell
 * @property {(step: string, span: number[], submissions: number) => void} begin
 *   Names a step, which fills a span of the progress bar in about so many submissions.
 */

const NO_WEBGPU =
  "This page needs WebGPU, and this browser offers no adapter. Try a current Chrome, Edge, Firefox " +
  "or Safari, over HTTPS or on localhost. On Linux, Chromium may need --enable-unsafe-webgpu.";

/** @type {{ demo: Demo, adapter: string } | undefined} */
let device;
/** @type {{ id: number, request: Request } | undefined} */
let waiting;
let isWorking = false;
/** @type {(share: number) => void} */
let onSlice = () => {};

/** Waits until the device is idle, so that work does not pile up on it. A lost one is replaced. */
async function idleDevice() {
  await device?.demo.settle().catch(() => (device = undefined));
  if (device) return device;
  const found = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!found) throw new Error(NO_WEBGPU);
  await init();
  const adapter = `${found.info.vendor} ${found.info.architecture}`.trim() || "an unnamed adapter";
  return (device = { demo: await Demo.open((share) => onSlice(share)), adapter });
}

/**
 * @param {Request} request
 * @param {Job["tell"]} tell
 */
async function serve(request, tell) {
  if (request.kind === "stop") return;
  const { demo, adapter } = await idleDevice();
  if (waiting) return;
  tell({ adapter: { name: adapter, isSoftware: demo.isSoftware } });
  /** @type {Job["begin"]} */
  const begin = (step, [from, to], submissions) => {
    let ended = 0;
    onSlice = (share) => {
      tell({ progress: { step, share: from + (to - from) * Math.min(1, (ended + share) / submissions) } });
      ended += Number(share >= 1);
    };
    onSlice(0);
  };
  const job = { demo, adapter, tell, begin };
  await (request.kind === "run" ? run(job, request.settings) : survey(job));
  tell({ isDone: true });
}

self.addEventListener("message", async ({ data }) => {
  waiting = data;
  device?.demo.stop();
  if (isWorking) return;
  isWorking = true;
  while (waiting) {
    const { id, request } = waiting;
    waiting = undefined;
    /** @type {Job["tell"]} */
    const tell = (news, transfer = []) => self.postMessage({ id, news }, { transfer });
    await serve(request, tell).catch((error) => tell({ failure: error instanceof Error ? error.message : String(error) }));
  }
  isWorking = false;
});
