// The page says what to do when a file, WebGPU or the device is not there.

import assert from "node:assert/strict";
import { test } from "node:test";
import { RELOAD } from "../site/advice.js";
import { openPage } from "./browser.js";
import { alter, outcome, SMALL } from "./page.js";

const tolerated = /Failed to load|Failed to fetch|did not load|SyntaxError|WebAssembly\.instantiateStreaming/;

/** @type {Record<string, (route: import("playwright-core").Route) => Promise<void>>} */
const MISHAPS = {
  "does not come": (route) => route.abort(),
  "is missing": (route) => route.fulfill({ status: 404 }),
  "is cut short": (route) => route.fulfill({ contentType: "text/javascript", body: "export function (" }),
};

for (const [file, mishap] of [
  ["style.css", "is missing"],
  ["main.js", "does not come"],
  ["view/plot.js", "is cut short"],
  ["worker/worker.js", "is missing"],
  ["worker/run.js", "is cut short"],
  ["pkg/src/index.js", "does not come"],
  ["*.wasm", "does not come"],
  ["*.wasm", "is cut short"],
]) {
  test(`if ${file} ${mishap}, the page advises a reload`, async (context) => {
    const page = await openPage(context, { path: SMALL, tolerated, prepare: (page) => page.context().route(`**/${file}`, MISHAPS[mishap]) });
    assert.equal(await outcome(page), RELOAD);
  });
}

test("with no script at all, the page advises a reload, and that helps", async (context) => {
  const page = await openPage(context, {
    path: SMALL,
    tolerated,
    prepare: (page) => page.route("**/start.js", MISHAPS["does not come"], { times: 1 }),
  });
  assert.match(await page.innerText("#status"), /If this message stays, reload the page/);
  await page.reload();
  assert.match(await outcome(page), /^Ran on/);
});

test("without WebGPU the page says so, and recommends no browser that was not tried", async (context) => {
  const page = await openPage(context, {
    prepare: (page) => alter(page, "worker.js", (script) => `delete WorkerNavigator.prototype.gpu;\n${script}`),
  });
  assert.match(await outcome(page), /needs WebGPU/);
  await page.click("#survey");
  assert.match(await outcome(page), /needs WebGPU/);
  assert.doesNotMatch(await outcome(page), /Firefox|Safari|Edge/);
});

test("a lost device", async (context) => {
  const page = await openPage(context, { path: SMALL });
  await outcome(page);
  /**
   * Destroys the device when it next makes a buffer of at least this size.
   * @param {number} bytes
   */
  const loseDeviceAt = (bytes) =>
    page.workers()[0].evaluate((bytes) => {
      const { createBuffer } = GPUDevice.prototype;
      GPUDevice.prototype.createBuffer = function (descriptor) {
        if (descriptor.size < bytes) return createBuffer.call(this, descriptor);
        GPUDevice.prototype.createBuffer = createBuffer;
        Object.assign(self, { lostAt: bytes });
        this.destroy();
        return this.createBuffer(descriptor);
      };
    }, bytes);

  await context.test("between runs is replaced with no word", async () => {
    await loseDeviceAt(0);
    await page.click("#again");
    assert.match(await outcome(page), /^Ran on/);
    assert.equal(await page.workers()[0].evaluate("lostAt"), 0);
  });

  await context.test("during a run is reported, and the next run has a new one", async () => {
    await loseDeviceAt(4 * 64 * 32 * 4);
    await page.click("#again");
    assert.match(await outcome(page), /^The browser took the GPU away.* Try again/);
    await page.click("#again");
    assert.match(await outcome(page), /^Ran on/);
  });

  await context.test("during the check of the GPU ends it, and the report says why", async () => {
    await loseDeviceAt(1024);
    await page.click("#survey");
    assert.match(await outcome(page), /^The browser took the GPU away/);
    assert.match(await page.innerText("#report"), /did not finish\. The browser took the GPU away/);
    assert.doesNotMatch(await page.innerText("#report"), /FAILED(?!.*lost)/);
  });
});
