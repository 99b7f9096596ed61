// The page's line to its worker. News of any request but the latest is dropped here.

import { RELOAD } from "./advice.js";

/** @typedef {import("./worker/worker.js").News} News */

/** Typing, or holding an arrow key in a list, makes one request and not many. */
const PAUSE_MILLISECONDS = 200;

const worker = new Worker(new URL("worker/worker.js", import.meta.url), { type: "module" });
let [latest, isBroken, hasAnswered] = [0, false, false];
/** @type {ReturnType<typeof setTimeout> | undefined} */
let pause;
/** @type {(news: News) => void} */
let listener = () => {};

worker.addEventListener("message", ({ data: { id, news } }) => {
  hasAnswered = true;
  if (id === latest) listener(news);
});
// The worker catches the errors of its work, so this is about a file that is missing or cut short.
worker.addEventListener("error", () => {
  isBroken = true;
  listener({ failure: { message: RELOAD } });
});

/** Whether the worker and the library are still on their way. */
export const isLoading = () => !hasAnswered;

export function stop() {
  clearTimeout(pause);
  listener = () => {};
  worker.postMessage({ id: ++latest, request: { kind: "stop" } });
}

/**
 * @param {import("./worker/worker.js").Request} request
 * @param {(news: News) => void} onNews
 */
export function ask(request, onNews) {
  stop();
  listener = onNews;
  const send = () => (isBroken ? onNews({ failure: { message: RELOAD } }) : worker.postMessage({ id: ++latest, request }));
  pause = setTimeout(send, PAUSE_MILLISECONDS);
}
