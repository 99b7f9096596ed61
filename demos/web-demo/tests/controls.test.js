// The controls always respond, the latest choice wins, and no result stands beside other settings.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openPage } from "./browser.js";
import { choose, isBlank, outcome, pictures, SMALL } from "./page.js";

const LONG_RUN = { tokens: 2048, pattern: "causal", scheme: "none" };

/**
 * Records all that the page shows from now on. When its status first matches, it uses a control at
 * once, which a test outside the page could be too late for.
 * @param {import("./page.js").Page} page
 * @param {{ when: string, id: string, value?: string }} [action] sets a list's value, or else clicks
 */
function watch(page, action) {
  return page.evaluateHandle((action) => {
    /** @param {string} id */
    const get = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
    const look = () => ({
      tokens: Number(get("tokens").value),
      status: get("status").textContent,
      share: Number(get("progress").value),
      pairs: get("pair-counts").textContent,
      figures: [...document.querySelectorAll("dd")].filter((figure) => figure.textContent !== "–").length,
      isDrawn: [...document.querySelectorAll("canvas")].some((canvas) =>
        canvas.getContext("2d")?.getImageData(0, canvas.height - 1, canvas.width, 1).data.some(Boolean),
      ),
      disabled: document.querySelectorAll("select:disabled, input:disabled, button:disabled").length,
    });
    const states = /** @type {ReturnType<typeof look>[]} */ ([]);
    const observer = new MutationObserver(() => {
      states.push(look());
      if (!action || !get("status").textContent.includes(action.when)) return;
      const { id, value } = action;
      action = undefined;
      if (value === undefined) return get(id).click();
      get(id).value = value;
      get(id).dispatchEvent(new Event("input", { bubbles: true }));
    });
    observer.observe(document.body, { subtree: true, childList: true, attributes: true });
    return () => (observer.disconnect(), states);
  }, action);
}

/** Keeps a list of what passes between the page and its worker. */
function tapWorker() {
  const traffic = /** @type {object[]} */ ([]);
  Object.assign(window, { traffic });
  window.Worker = class extends Worker {
    /** @param {string | URL} url @param {WorkerOptions} [options] */
    constructor(url, options) {
      super(url, options);
      this.addEventListener("message", ({ data: { id, news } }) => traffic.push({ id, kind: Object.keys(news)[0] }));
    }

    /** @param {{ id: number, request: { kind: string } }} message */
    postMessage(message) {
      traffic.push({ id: message.id, kind: message.request.kind });
      super.postMessage(message);
    }
  };
}

/**
 * How each run that the worker was asked for since the last call has ended.
 * @param {import("./page.js").Page} page
 */
async function endsOfRuns(page) {
  /** @type {{ id: number, kind: string }[]} */
  const traffic = await page.evaluate("traffic.splice(0)");
  return traffic.filter(({ kind }) => kind === "run").map((run) => traffic.findLast(({ id }) => id === run.id)?.kind);
}

test("the controls", async (context) => {
  const page = await openPage(context, { path: SMALL, prepare: (page) => page.addInitScript(tapWorker) });

  await context.test("a long run shows its progress, disables nothing, and is off the page's thread", async () => {
    await choose(page, LONG_RUN);
    const watching = await watch(page);
    assert.match(await outcome(page), /^Ran on/);
    const states = await watching.evaluate((end) => end());
    assert.ok(states.every(({ disabled }) => disabled === 0));
    const shares = states.filter(({ status }) => status.startsWith("Step")).map(({ share }) => share);
    assert.deepEqual(shares, shares.toSorted((a, b) => a - b));
    assert.ok(new Set(shares).size > 8, `the bar showed only ${shares}`);
    const loaded = await page.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
    assert.ok(loaded.some((name) => name.endsWith("main.js")) && !loaded.some((name) => name.endsWith(".wasm")));
  });

  await context.test("a new choice clears the results at once, stops the run, and wins", async () => {
    await endsOfRuns(page);
    const watching = await watch(page, { when: "Step 3", id: "tokens", value: "64" });
    await page.click("#again");
    assert.match(await outcome(page), /^Ran on/);
    const states = await watching.evaluate((end) => end());
    const change = states.findIndex(({ tokens }) => tokens === 64);
    assert.ok(states[change - 1].isDrawn && states[change - 1].figures > 0);
    assert.deepEqual([states[change].isDrawn, states[change].figures], [false, 0]);
    assert.deepEqual(new Set(states.slice(change).map(({ pairs }) => pairs)), new Set(["", ": 2,080 of 4,096"]));
    assert.deepEqual(await endsOfRuns(page), ["failure", "verdict"]);
  });

  await context.test("Stop ends a run, and it can be run again", async () => {
    const watching = await watch(page, { when: "Step 2", id: "stop" });
    await choose(page, { tokens: 1024 });
    assert.equal(await outcome(page), "Stopped.");
    await watching.evaluate((end) => end());
    assert.equal(await page.innerText("#time"), "–");
    await page.getByRole("button", { name: "Draw again" }).click();
    assert.match(await outcome(page), /^Ran on/);
    assert.deepEqual(await endsOfRuns(page), ["failure", "verdict"]);
  });

  await context.test("a double click on Stop stops, and so does a second press of Enter", async () => {
    await choose(page, { tokens: 2048 });
    await page.dblclick("#stop");
    assert.equal(await page.innerText("#status"), "Stopped.");
    await choose(page, { tokens: 1024 });
    await page.focus("#stop");
    for (let press = 0; press < 2; press++) await page.keyboard.press("Enter");
    assert.equal(await page.innerText("#status"), "Stopped.");
  });

  await context.test("arrow keys go through a list, and quick changes make one run", async () => {
    await page.focus("#tokens");
    for (let press = 0; press < 3; press++) await page.keyboard.press("ArrowUp");
    assert.match(await outcome(page), /^Ran on/);
    assert.equal(await page.innerText("#pair-counts"), ": 8,256 of 16,384");
    await endsOfRuns(page);
    await page.locator("#tokens").evaluate((/** @type {HTMLSelectElement} */ list) => {
      for (const index of [5, 4, 3, 2, 1, 0]) {
        list.selectedIndex = index;
        list.dispatchEvent(new Event("input", { bubbles: true }));
      }
    });
    assert.match(await outcome(page), /^Ran on/);
    assert.deepEqual(await endsOfRuns(page), ["verdict"]);
  });

  await context.test("a parameter out of its range is refused by name", async () => {
    await choose(page, { pattern: "window" });
    for (const value of ["", -1, 1.5, 1e9]) {
      await choose(page, { "pattern-left": value });
      assert.equal(await outcome(page), "“Keys before” must be a whole number from 0 to 2,048.");
      assert.ok(await isBlank(page));
    }
    await choose(page, { "pattern-left": 3 });
    await pictures(page);
  });
});
