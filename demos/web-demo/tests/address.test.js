// Settings and texts outlast a reload, and an address can be shared, whoever wrote it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { addressOf, readAddress } from "../site/choices/address.js";
import { EXAMPLES } from "../site/choices/score.js";
import { openPage } from "./browser.js";
import { choose, outcome, pictures, SMALL } from "./page.js";

const OWN = "// 100% mine & yours: é + #1\nreturn score * 2.0;";

/** @param {import("./page.js").Page} page */
const controlsOf = (page) =>
  Promise.all(["tokens", "pattern", "pattern-left", "scheme", "scheme-slope", "score"].map((id) => page.inputValue(`#${id}`)));

test("what does not fit in an address falls back, with a note", () => {
  const usual = readAddress("");
  assert.deepEqual(usual.notes, []);
  assert.deepEqual(readAddress(addressOf(usual.settings)), usual);
  /** @type {[string[], RegExp][]} */
  const cases = [
    [["tokens=4096", "tokens=100", "tokens=", "tokens=NaN"], /length that is not on offer/],
    [["pattern=nothing", "pattern=__proto__", "scheme=constructor", "scheme="], /unknown (pattern|scheme)/],
    [["-1", "65", "1.5", "", "+", "1e999", "NaN", "3px"].map((value) => `pattern.random=${value}`), /“Random keys” is not a whole number from 0 to 64/],
    [["scheme.buckets=7"], /“Buckets” is not an even number/],
    [[`score=${"é".repeat(8193)}`], /too long/],
    [["pattern.left=3", "__proto__=1", "anything"], /does not know/],
    [["tokens=%E0%A"], /damaged/],
  ];
  for (const [fields, note] of cases) {
    for (const field of fields) {
      const { settings, notes } = readAddress(`#${field}`);
      assert.deepEqual(settings, usual.settings, field);
      assert.match(notes.join(" "), note, field);
    }
  }
});

test("the address", async (context) => {
  const page = await openPage(context, { path: SMALL });
  const chosen = ["128", "window", "7", "alibi", "0.5", OWN];

  await context.test("an example replaces no text, even when it is then changed", async () => {
    await choose(page, { "has-score": true, score: OWN, examples: "Waves" });
    assert.equal(await page.inputValue("#score"), EXAMPLES.Waves);
    await choose(page, { score: "return 2.0;", examples: "Your text 1" });
    assert.equal(await page.inputValue("#score"), OWN);
  });

  await context.test("a reload keeps every setting and every text", async () => {
    await choose(page, { tokens: 128, pattern: "window", "pattern-left": 7, scheme: "alibi", "scheme-slope": 0.5 });
    await page.waitForURL(/slope=0\.5/);
    await page.reload();
    await pictures(page);
    assert.deepEqual(await controlsOf(page), chosen);
    assert.deepEqual((await page.locator("#examples option").allInnerTexts()).slice(-2), ["Your text 1", "Your text 2"]);
  });

  await context.test("another visitor gets the same, in a browser that stores nothing", async (context) => {
    const refuseStorage = () => Object.defineProperty(window, "sessionStorage", { get: () => JSON.parse("refused") });
    const other = await openPage(context, { path: new URL(page.url()).hash, prepare: (page) => page.addInitScript(refuseStorage) });
    await pictures(other);
    assert.deepEqual(await controlsOf(other), chosen);
    assert.equal(await other.innerText("#pair-counts"), await page.innerText("#pair-counts"));
    assert.equal(await other.innerText("#address-note"), "");
  });

  await context.test("a pasted address is only text, runs no loop, and replaces no text", async () => {
    const markup = '</textarea><img src="x"><script>alert(1)</script>';
    await page.goto(new URL(`#${new URLSearchParams({ tokens: "64", pattern: markup, [markup]: "1", score: markup })}`, page.url()).href);
    await page.locator("#mistake", { hasText: "<img" }).waitFor();
    assert.equal(await page.inputValue("#score"), markup);
    assert.match(await page.innerText("#address-note"), /^The address names an unknown pattern, so the page uses BigBird\. .* does not know\.$/);
    assert.equal(await page.locator("img, body script").count(), 0);

    await page.goto(new URL(`${SMALL}&score=loop{break;}return 0.0;`, page.url()).href);
    await page.locator("#mistake", { hasText: "no loop" }).waitFor();
    await choose(page, { examples: "Your text 1" });
    assert.equal(await page.inputValue("#score"), OWN);
    assert.match(await outcome(page), /^Ran on/);
  });
});
