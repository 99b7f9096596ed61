// The button that checks and times the adapter, and copies the report. The library's check takes minutes,
// so most tests here put a stand-in in its place. `long/` lets the real one run to its end.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openPage } from "./browser.js";
import { alter, choose, isBlank, outcome, SMALL } from "./page.js";

/** The engine's check gives one verdict, and waits until `finishCheck` gives the last. */
const STAND_IN = `
  export * from "./index.js?real";
  import { createEngine as createReal } from "./index.js?real";
  export const createEngine = async (...given) => Object.assign(await createReal(...given), {
    peakFlops: async () => 1e9,
    check: ({ signal, onVerdict }) => new Promise((resolve, reject) => {
      self.checks = (self.checks ?? 0) + 1;
      signal.addEventListener("abort", () => reject(signal.reason));
      self.finishCheck = () => resolve(onVerdict({ kernel: "last", problem: "made up", error: 1, fault: "wrong" }));
      onVerdict({ kernel: "first", problem: "made up", error: 1e-7 });
    }),
  });`;

test("the real check reports each verdict at once, and stops", async (context) => {
  const page = await openPage(context, { path: SMALL });
  await outcome(page);
  await page.click("#survey");
  await page.locator("#new-report", { hasText: /ok +\d\.\de-\d+ +portable/ }).waitFor();
  await page.getByRole("button", { name: "Stop the check" }).click();
  assert.equal(await outcome(page), "The check is stopped.");
  assert.match(await page.innerText("#report"), /portable[^]*did not finish\. You stopped it\.\s*$/);
});

test("the check of the GPU", async (context) => {
  const page = await openPage(context, {
    path: SMALL,
    prepare: (page) => alter(page, "pkg/src/index.js", () => STAND_IN),
    tolerated: /index\.js\?real$/,
  });
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  const clipboard = () => page.evaluate(() => navigator.clipboard.readText());
  const firstVerdict = () => page.locator("#new-report", { hasText: "first" }).waitFor();
  await outcome(page);

  await context.test("a run that it cut off is drawn when it stops, even by a double click", async () => {
    await page.evaluate(() => ["again", "survey"].forEach((id) => document.getElementById(id)?.click()));
    await firstVerdict();
    assert.match(await page.innerText("#status"), /The pictures follow when the check ends/);
    await page.dblclick("#stop");
    assert.match(await outcome(page), /^Ran on/);
    assert.ok(!(await isBlank(page)));
    assert.match(await page.innerText("#report-note"), /did not finish\. You stopped it/);
  });

  await context.test("it outlasts a change of the settings and the other buttons, and the pictures follow", async () => {
    await page.click("#survey");
    await firstVerdict();
    await choose(page, { pattern: "causal" });
    await page.getByRole("button", { name: "The check is running" }).click({ force: true });
    await page.click("#again", { force: true });
    assert.match(await page.innerText("#status"), /^Checking the GPU.* The pictures follow/);
    assert.match(await page.innerText("#report"), /did not finish/);
    await page.workers()[0].evaluate("finishCheck()");
    assert.match(await outcome(page), /^Ran on/);
    assert.equal(await page.workers()[0].evaluate("checks"), 2);
    assert.equal(await page.innerText("#density"), "50.8%");
    assert.match(await page.innerText("#report-note"), /^1 of the checks failed\..* on your clipboard\.$/);
    assert.equal(await clipboard(), await page.textContent("#report"));
    assert.match(await clipboard(), /software adapter[^]*FAILED .* last .*: wrong\n1 of 2 checks passed[^]* ms [^]*GFLOP\/s\.\n$/);
  });

  await context.test("a whole report outlasts a check that is stopped, and a reload", async () => {
    const whole = await page.textContent("#report");
    await page.click("#survey");
    await firstVerdict();
    await page.click("#stop");
    assert.match(await page.innerText("#report-note"), /The earlier report stays/);
    assert.equal(await page.textContent("#report"), whole);
    await page.reload();
    await page.evaluate(() => navigator.clipboard.writeText(""));
    await page.click("#copy");
    await page.locator("#report-note", { hasText: "on your clipboard" }).waitFor();
    assert.equal(await clipboard(), whole);
  });

  await context.test("the page says so if the browser refuses to copy", async () => {
    await page.evaluate(() => {
      navigator.clipboard.writeText = () => Promise.reject(new Error("refused"));
    });
    await page.click("#copy");
    await page.locator("#report-note", { hasText: "did not allow copying" }).waitFor();
    assert.ok(await page.isVisible("#report"));
  });
});
