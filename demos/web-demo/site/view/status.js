// The bar that says what the page is doing.

import { element } from "./dom.js";

const [status, clock, button] = ["status", "clock", "stop"].map((id) => element(id));
const bar = element("progress", HTMLProgressElement);
/** @type {ReturnType<typeof setInterval> | undefined} */
let ticking;

export const isBusy = () => status.dataset.state === "busy";

/**
 * @param {"busy" | "done" | "stopped" | "failed"} state
 * @param {string} message
 */
export function showState(state, message) {
  status.dataset.state = state;
  status.textContent = message;
  button.textContent = isBusy() ? "Stop" : "Run again";
  [bar.hidden, bar.value, clock.textContent] = [!isBusy(), 0, ""];
  // A browser does not tell how far it is with compiling, so a clock shows that the work goes on.
  clearInterval(ticking);
  const start = performance.now();
  if (isBusy()) ticking = setInterval(() => (clock.textContent = `${Math.round((performance.now() - start) / 1000)} s`), 1000);
}

/** @param {{ step: string, share: number }} progress */
export function showProgress({ step, share }) {
  // A screen reader says the text again whenever it is set.
  if (status.textContent !== `${step}…`) status.textContent = `${step}…`;
  bar.value = Math.max(bar.value, share);
}
