// The button that checks and times the adapter, and copies the report.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openPage } from "./browser.js";
import { choose, outcome } from "./page.js";

test("the check of the GPU", async (context) => {
  const page = await openPage(context, (page) => page.context().grantPermissions(["clipboard-read", "clipboard-write"]));
  page.setDefaultTimeout(1_200_000);
  const clipboard = () => page.evaluate(() => navigator.clipboard.readText());

  await context.test("a change of the settings stops it, and the report says so", async () => {
    await page.click("#survey");
    await page.locator("#report", { hasText: "Kernels" }).waitFor();
    await choose(page, { tokens: 64, pattern: "full", scheme: "none" });
    assert.match(await outcome(page), /^Ran on/);
    assert.match(await page.innerText("#report"), /did not finish\. A change of the settings stopped it\.\s*$/);
    await page.click("#copy");
    await page.locator("#report-note", { hasText: "on your clipboard" }).waitFor();
    assert.equal(await clipboard(), await page.textContent("#report"));
  });

  await context.test("it checks every kernel, times calls, and copies the report", async (context) => {
    await page.click("#survey");
    assert.equal(await outcome(page), "Every check passed.");
    await page.locator("#report-note", { hasText: "on your clipboard" }).waitFor();
    const report = await clipboard();
    context.diagnostic(report);
    assert.equal(report, await page.textContent("#report"));
    assert.match(report, /^Adapter: .*a software adapter/m);
    for (const kernel of ["portable", "decoding", "staged", "software", "backward", "linear"]) {
      assert.match(report, new RegExp(`^  ok +\\d\\.\\de-\\d+ +${kernel} `, "m"));
    }
    assert.match(report, /^(\d+) of \1 checks passed/m);
    assert.equal(report.match(/ [\d.,]+ ms /g)?.length, 4);
    assert.match(report, /reaches [\d.,]+ GFLOP\/s\.\n$/);
  });

  await context.test("the page says so if the browser refuses to copy", async () => {
    await page.evaluate(() => {
      navigator.clipboard.writeText = () => Promise.reject(new Error("refused"));
    });
    await page.click("#copy");
    await page.locator("#report-note", { hasText: "did not allow copying" }).waitFor();
  });
});
