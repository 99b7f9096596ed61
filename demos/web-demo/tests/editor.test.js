// The picture follows the score function, and a mistake is shown at its line.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openPage } from "./browser.js";
import { choose, dotsOf, isLit, outcome, pictures, pointAt } from "./page.js";

test("the editor", async (context) => {
  const page = await openPage(context);
  await choose(page, { tokens: 64, pattern: "full", scheme: "none", "has-score": true });

  await context.test("the weight under the pointer is the one that the text gives", async () => {
    await choose(page, { score: "" });
    await page.keyboard.type("// Halves for each token.\nreturn -log(2.0) * f32(abs(i - j));");
    assert.match(await outcome(page), /^Ran on/);
    // The weights of a row are 1, 1/2, 1/4 and so on to both sides, over their sum of 3.
    assert.equal(await pointAt(page, "overview", 30, 30), "Query 30, key 30: weight 0.333, or 21.3× an even share.");
    assert.equal(await pointAt(page, "overview", 30, 28), "Query 30, key 28: weight 0.0833, or 5.33× an even share.");
    assert.match(await page.innerText("#error-note"), /a second kernel/);
  });

  await context.test("each example gives another picture, and the last hides the later keys", async () => {
    const seen = new Set();
    const examples = await page.locator("#examples option:enabled").allInnerTexts();
    for (const label of examples) {
      await page.selectOption("#examples", { label });
      await pictures(page);
      seen.add((await dotsOf(page, "overview")).dots.join());
    }
    assert.equal(seen.size, examples.length);
    const { dots } = await dotsOf(page, "overview");
    assert.deepEqual(dots.map(isLit), dots.map((_, place) => place % 64 <= place >> 6));
    assert.equal(await pointAt(page, "overview", 10, 40), "Query 10, key 40: weight 0.");
  });

  /** @type {[string, string, number, RegExp][]} */
  const mistakes = [
    ["a typo", "let a = 1.0;\n\nlet b = scoer;\nreturn a + b;", 3, /scoer/],
    ["a wrong type", "let a = 1.0;\nreturn i;", 2, /return i;/],
    ["no text", "", 1, /returns no value/],
    ["a second function", "return score;\n}\nfn other() -> f32 {\nreturn 1.0;", 2, /ends the function/],
    ["markup", "let a = 1.0;\n<img src=x><b>bold</b>", 2, /<img src=x><b>bold<\/b>/],
    ["what only the browser refuses", "let a = 1.0;\n  var b: array<f32, 100000>;\nreturn a + b[j];", 2, /array count/],
    ["a loop", "/* a /* nested */ loop */ // for\nvar a = score;\nloop { a += 1.0; }\nreturn a;", 3, /no loop/],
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
      assert.ok((await dotsOf(page, "overview")).dots.flat().every((byte) => byte === 0));
    });
  }

  await context.test("a text past the limit is refused", async () => {
    await choose(page, { score: `// ${"é".repeat(8200)}\nreturn score;` });
    assert.equal(await page.innerText("#mistake"), "The text is longer than 16,384 bytes.");
  });

  await context.test("a function that gives no number gets an error", async () => {
    await choose(page, { score: "return sqrt(f32(i - j));" });
    assert.match(await outcome(page), /^Some weights are not numbers.*finite number/);
  });

  await context.test("a function that hides whole rows gets a warning", async () => {
    await choose(page, { score: "return select(-1e30, score, i == 63);" });
    await pictures(page);
    assert.match(await page.innerText("#empty-rows"), /^63 of the 64 queries got no weights.*hides all their keys/);
  });

  await context.test("mending the text brings the picture back", async () => {
    await choose(page, { score: "return scoer;" });
    await outcome(page);
    await choose(page, { score: "return score;" });
    await pictures(page);
    assert.deepEqual(await page.locator("#mistake, #empty-rows").allInnerTexts(), ["", ""]);
    assert.ok(await page.isHidden("#mistaken-line"));
  });
});
