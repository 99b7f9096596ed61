// The picture follows the score function, and a mistake is shown at its line.

import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { test } from "node:test";
import { EXAMPLES } from "../site/choices/score.js";
import { openPage } from "./browser.js";
import { choose, dotsOf, isBlank, isLit, outcome, pictures, pointAt, SMALL } from "./page.js";

test("the editor", async (context) => {
  const page = await openPage(context, { path: SMALL });
  await choose(page, { "has-score": true });

  await context.test("the weight under the pointer is the one that the text gives", async () => {
    await choose(page, { score: "" });
    await page.keyboard.type("// Halves for each token.\nreturn -log(2.0) * f32(abs(i - j));");
    assert.match(await outcome(page), /^Ran on/);
    // The weights of a row are 1, 1/2, 1/4 and so on to both sides, over their sum of 3.
    assert.equal(await pointAt(page, "overview", 30, 30), "Query 30, key 30: weight 0.333, or 21.3× an even share.");
    assert.equal(await pointAt(page, "overview", 30, 28), "Query 30, key 28: weight 0.0833, or 5.33× an even share.");
    assert.match(await page.innerText("#error-note"), /a second kernel/);
  });

  await context.test("each example gives another picture", async () => {
    const seen = new Set();
    const examples = Object.keys(EXAMPLES);
    for (const label of examples) {
      await page.selectOption("#examples", { label });
      await pictures(page);
      seen.add((await dotsOf(page, "overview")).dots.join());
    }
    assert.equal(seen.size, examples.length);
  });

  await context.test("a function that hides the later keys gives what Causal gives, however it is written", async () => {
    const shown = async () => {
      await pictures(page);
      const plots = [await dotsOf(page, "overview"), await dotsOf(page, "distances")];
      const texts = await page.locator("#density, #pair-counts, #scale-ticks").allInnerTexts();
      return { texts, share: await pointAt(page, "overview", 10, 4), plots: plots.map(({ dots }) => hash("sha1", dots.join())) };
    };
    await choose(page, { "has-score": false, pattern: "causal" });
    const causal = await shown();
    assert.ok(causal.texts.includes("50.8%"));
    await choose(page, { pattern: "full", "has-score": true, examples: "Hide the later keys" });
    assert.deepEqual(await shown(), causal);
    assert.equal(await pointAt(page, "overview", 10, 40), "Query 10, key 40: hidden by the score function.");
    assert.match(await outcome(page), /The score function hides 2,016 pairs\.$/);
    for (const score of [
      "let result = score; let bits = j - i; // return 0;\nif bits <= 0 { return(result /* ; */); }\nreturn\n  -3e38;",
      "// Minus infinity.\nreturn score - f32(j > i) / f32(j <= i);",
    ]) {
      await choose(page, { score });
      assert.deepEqual(await shown(), causal, score);
    }
  });

  await context.test("what the pattern hides, what the function hides and what rounds to 0 are told apart", async () => {
    const score = "if j == 1 { return -1e30; }\nif j == 2 { return -9e29; }\nif j == 3 { return -200; }\nreturn score;";
    await choose(page, { pattern: "causal", scheme: "alibi", score });
    assert.match(await outcome(page), /^Ran on .* hides 63 pairs\. The scores lie so far apart that 123 weights round to 0\.$/);
    assert.equal(await page.innerText("#pair-counts"), ": 2,017 of 4,096");
    assert.match(await pointAt(page, "overview", 9, 1), /hidden by the score function/);
    assert.match(await pointAt(page, "overview", 9, 2), /visible, but its weight rounds to 0/);
    assert.match(await pointAt(page, "overview", 9, 10), /hidden by the pattern/);
    const { dots } = await dotsOf(page, "overview");
    assert.deepEqual(dots.slice(9 * 64, 9 * 64 + 3).map((dot) => [isLit(dot), dot[0] > 0]), [[true, true], [false, false], [false, true]]);
    await choose(page, { pattern: "full", scheme: "none" });
  });

  /** @type {[string, string, number, RegExp][]} */
  const mistakes = [
    ["a typo", "let a = 1.0;\n\nlet b = scoer;\nreturn a + b;", 3, /scoer/],
    ["a wrong type", "let a = 1.0;\nreturn i;", 2, /return i;/],
    ["a mix of types", "return score - abs(i - j);", 1, /convert one, as in f32\(i - j\)/],
    ["no text", "", 1, /no code \(it must return a value\)/],
    ["a missing ;", "let a = 1.0\n\nreturn a;", 1, /no ; at its end/],
    ["a missing }", "let a = 1.0;\nif j > i {\n  return a;\nreturn score;", 2, /a \{ with no \}/],
    ["a typo after a line break that the box does not show", "let a = 1.0;\u2028let b = a;\nreturn c;", 2, /'c'/],
    ["a second function", "return score;\n}\nfn other() -> f32 {\nreturn 1.0;", 2, /ends the function/],
    ["markup", "let a = 1.0;\n<img src=x><b>bold</b>", 2, /<img src=x><b>bold<\/b>/],
    ["too large an array", "let a = 1.0;\n  var b: array<f32, 100000>;\nreturn a + b[j];", 2, /array count/],
    ["a loop", "/* a /* nested */ loop */ // for\nvar a = score;\nloop { a += 1.0; }\nreturn a;", 3, /no loop/],
    ["a loop behind a tangled comment", "var a = 2.0 */* // */ score; loop { break; }\nreturn a;", 1, /no loop/],
  ];
  for (const [name, score, line, cause] of mistakes) {
    await context.test(`${name} is shown at its line, with no picture`, async () => {
      await choose(page, { score });
      assert.equal(await outcome(page), `The score function has a mistake in line ${line}.`);
      const message = await page.innerText("#mistake");
      assert.match(message, new RegExp(`^Line ${line}: `));
      assert.match(message, cause);
      assert.equal(await page.locator("#mistake *").count(), 0);
      const [mark, numbers] = await Promise.all(["#mistaken-line", "#line-numbers"].map((id) => page.locator(id).boundingBox()));
      assert.ok(mark && numbers);
      assert.equal(Math.round((mark.y - numbers.y) / mark.height) + 1, line);
      assert.ok(await isBlank(page));
    });
  }

  await context.test("a text past the limit is refused", async () => {
    await choose(page, { score: `// ${"é".repeat(8200)}\nreturn score;` });
    assert.equal(await page.innerText("#mistake"), "The text is longer than 16,384 bytes.");
  });

  /** @type {[string, string, RegExp][]} */
  const deeds = [
    ["return score / 0.0;", "failed", /^The score function returned infinity or NaN for [\d,]+ pairs, first for query 0 and key 0/],
    ["return sqrt(f32(i - j));", "failed", /infinity or NaN for 2,016 pairs, first for query 0 and key 1\./],
    ["return score / f32(head - 1);", "failed", /^The output is not finite\. The score function may .* in another head/],
    ["return 3e38;", "failed", /scores too large/],
    ["return score * 1000.0;", "warned", /scores as large as 2,\d00, which 32-bit floats round coarsely.* weights round to 0/],
    ["return select(-1e30, score, i == 63);", "warned", /hides 4,032 pairs\. It leaves 63 queries with no key/],
    ["let log2 = 1.0;\nreturn score * log2;", "failed", /could not examine .* rename any variable/],
  ];
  for (const [score, state, words] of deeds) {
    await context.test(`the bar says what ${JSON.stringify(score)} did`, async () => {
      await choose(page, { score });
      assert.match(await outcome(page), words);
      assert.equal(await page.getAttribute("#status", "data-state"), state);
    });
  }

  await context.test("mending the text brings the picture back", async () => {
    await choose(page, { score: "return scoer;" });
    await outcome(page);
    await choose(page, { score: "return score;" });
    await pictures(page);
    assert.equal(await page.innerText("#mistake"), "");
    assert.ok(await page.isHidden("#mistaken-line"));
  });
});
