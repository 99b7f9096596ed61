// The page's line to its worker. News of any request but the latest is dropped here.

/** @typedef {import("./worker/worker.js").News} News */

/** Typing, or holding an arrow key in a list, makes one request and not many. */
const PAUSE_MILLISECONDS = 200;
const NO_WORKER = "The page could not start its worker. Serve it over HTTP, with the folder pkg that its build makes.";

const worker = new Worker(new URL("worker/worker.js", import.meta.url), { type: "module" });
let [latest, isBroken] = [0, false];
/** @type {ReturnType<typeof setTimeout> | undefined} */
let pause;
/** @type {(news: News) => void} */
let listener = () => {};

worker.addEventListener("message", ({ data: { id, news } }) => {
  if (id === latest) listener(news);
});
worker.addEventListener("error", (event) => {
  isBroken = !event.message;
  listener({ failure: event.message || NO_WORKER });
});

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
  const send = () => (isBroken ? onNews({ failure: NO_WORKER }) : worker.postMessage({ id: ++latest, request }));
  pause = setTimeout(send, PAUSE_MILLISECONDS);
}
