// The button that checks and times the adapter, and copies the report. `long/` lets it run to its end.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openPage } from "./browser.js";
import { choose, outcome } from "./page.js";

test("the check of the GPU", async (context) => {
  const page = await openPage(context, (page) => page.context().grantPermissions(["clipboard-read", "clipboard-write"]));
  const clipboard = () => page.evaluate(() => navigator.clipboard.readText());

  await context.test("it reports each verdict at once, until a change of the settings stops it", async () => {
    await page.click("#survey");
    await page.locator("#report", { hasText: /ok +\d\.\de-\d+ +portable/ }).waitFor();
    await choose(page, { tokens: 64, pattern: "full", scheme: "none" });
    assert.match(await outcome(page), /^Ran on/);
    assert.match(await page.innerText("#report"), /did not finish\. A change of the settings stopped it\.\s*$/);
    await page.click("#copy");
    await page.locator("#report-note", { hasText: "on your clipboard" }).waitFor();
    assert.equal(await clipboard(), await page.textContent("#report"));
  });

  await context.test("the page says so if the browser refuses to copy", async () => {
    await page.evaluate(() => {
      navigator.clipboard.writeText = () => Promise.reject(new Error("refused"));
    });
    await page.click("#copy");
    await page.locator("#report-note", { hasText: "did not allow copying" }).waitFor();
  });
});
