// The bar that says what the page is doing.

import { element } from "./dom.js";

const [status, clock, stopButton, againButton] = ["status", "clock", "stop", "again"].map((id) => element(id));
const progress = element("progress", HTMLProgressElement);
/** @type {ReturnType<typeof setInterval> | undefined} */
let ticking;

export const isBusy = () => status.dataset.state === "busy";

/**
 * Each button has one job and one place, so a second click or a late one cannot start what it was to stop.
 * @param {{ onStop: () => void, onAgain: () => void }} actions
 */
export function setUpBar({ onStop, onAgain }) {
  // Stopping a check lets the pictures start, and the second half of a double click must not stop those.
  stopButton.addEventListener("click", ({ detail }) => isBusy() && detail < 2 && onStop());
  againButton.addEventListener("click", () => isBusy() || onAgain());
  const bar = element("bar");
  new ResizeObserver(() => document.documentElement.style.setProperty("--bar", `${bar.offsetHeight}px`)).observe(bar);
}

/**
 * @param {"busy" | "done" | "warned" | "stopped" | "failed"} state
 * @param {string} message
 */
export function showState(state, message, stopLabel = "Stop") {
  status.dataset.state = state;
  status.textContent = message;
  stopButton.textContent = stopLabel;
  // A button that is really disabled would drop the keyboard's focus.
  [stopButton.ariaDisabled, againButton.ariaDisabled] = [String(!isBusy()), String(isBusy())];
  [progress.hidden, progress.value, clock.textContent] = [!isBusy(), 0, ""];
  // A browser does not tell how far it is with compiling, so a clock shows that the work goes on.
  clearInterval(ticking);
  const start = performance.now();
  if (isBusy()) ticking = setInterval(() => (clock.textContent = `${Math.round((performance.now() - start) / 1000)} s`), 1000);
}

/** @param {{ step: string, share: number }} reached */
export function showProgress({ step, share }, remark = "") {
  const text = `${step}… ${remark}`.trim();
  // A screen reader says the text again whenever it is set.
  if (status.textContent !== text) status.textContent = text;
  progress.value = Math.max(progress.value, share);
}
