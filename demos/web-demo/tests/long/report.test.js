// The whole check of the GPU, which compiles every kernel at its full size.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openPage } from "../browser.js";
import { outcome, SMALL } from "../page.js";

test("the button checks every kernel, times calls, and copies the report", async (context) => {
  const page = await openPage(context, { path: SMALL });
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await outcome(page);
  page.setDefaultTimeout(1_200_000);
  await page.click("#survey");
  assert.equal(await outcome(page), "Every check passed.");
  await page.locator("#report-note", { hasText: "on your clipboard" }).waitFor();
  const report = await page.evaluate(() => navigator.clipboard.readText());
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
