// Runs the chosen call whenever the form changes, and shows its outcome.

import { drawScale, drawWeights } from "./heatmap.js";
import init, { Demo } from "./pkg/web_demo.js";

const NO_WEBGPU =
  "This page needs WebGPU, and this browser offers no adapter. Try a current Chrome, Edge, Firefox " +
  "or Safari, over HTTPS or on localhost. On Linux, Chromium may need --enable-unsafe-webgpu.";

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const canvas = (id) => /** @type {HTMLCanvasElement} */ (element(id));
/** @param {string} id */
const choice = (id) => /** @type {HTMLSelectElement} */ (element(id)).value;

/**
 * @param {"busy" | "done" | "failed"} state
 * @param {string} message
 */
function report(state, message) {
  element("status").dataset.state = state;
  element("status").textContent = message;
}

/**
 * @param {Demo} demo
 * @param {string} adapter
 */
async function run(demo, adapter) {
  report("busy", "Compiling and running…");
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  element("controls").toggleAttribute("disabled", true);
  try {
    const length = Number(choice("length"));
    const outcome = await demo.run(choice("pattern"), choice("position"), length);
    show(outcome, length);
    if (outcome.matches) report("done", `Ran on ${adapter}.`);
    else report("failed", "The result differs from the reference.");
    outcome.free();
  } catch (error) {
    element("results").hidden = element("picture").hidden = true;
    report("failed", String(error));
  }
  element("controls").toggleAttribute("disabled", false);
  focused?.focus();
}

/**
 * @param {import("./pkg/web_demo.js").Outcome} outcome
 * @param {number} length
 */
function show({ weights, density, milliseconds, denseMilliseconds, error }, length) {
  const { format } = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
  element("results").hidden = element("picture").hidden = false;
  element("density").textContent = `${format(100 * density)}%`;
  element("time").textContent = `${format(milliseconds)} ms`;
  element("dense-time").textContent = `${format(denseMilliseconds)} ms`;
  element("speed-up").textContent = `${format(denseMilliseconds / milliseconds)}×`;
  element("error").textContent = error.toExponential(1);
  drawWeights(canvas("weights"), weights, length);
  drawScale(canvas("scale"));
}

async function start() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) return report("failed", NO_WEBGPU);
  const name = `${adapter.info.vendor} ${adapter.info.architecture}`.trim() || "WebGPU";
  await init();
  const demo = await Demo.open();
  element("form").addEventListener("change", () => run(demo, name));
  await run(demo, name);
}

start().catch((error) => report("failed", String(error)));
