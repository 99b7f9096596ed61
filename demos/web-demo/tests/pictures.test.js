// The pictures show what their names say.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { openPage, TARGET } from "./browser.js";
import { tellChoicesApart } from "./likeness.js";
import { choose, dotsOf, isLit, optionsOf, outcome, pairIn, pictures, pointAt, ticksOf } from "./page.js";

test("the pictures", async (context) => {
  const page = await openPage(context);

  await context.test("the first visit shows each figure with what it is compared with", async () => {
    assert.match(await outcome(page), /^Ran on .*a software adapter/);
    await page.screenshot({ path: join(TARGET, "web-demo.png"), fullPage: true });
    assert.match(await page.innerText("#shown"), /^256 tokens.*BigBird \(keys on each side: 12; global tokens: 2;.*T5/);
    assert.match(await page.innerText("#error-note"), /64-bit floats on the CPU, for 32 of the queries\. Up to 5\.0e-5/);
    const [time, dense, speedUp] = await Promise.all(
      ["#time", "#dense-time", "#speed-up"].map(async (id) => parseFloat((await page.innerText(id)).replace(",", ""))),
    );
    // Each of the three is rounded to three digits.
    assert.ok(Math.abs(dense / time / speedUp - 1) < 0.016, `${dense} / ${time} is not ${speedUp}`);
  });

  await context.test("a newcomer reads what the library is, what was tried, and where a report goes", async () => {
    const text = await page.innerText("body");
    assert.match(text, /is a library that computes .* runs on its npm package wgpu-attention/);
    assert.match(text, /only browser that has been tried is headless Chromium on Linux, with a software adapter/);
    assert.match(text, /paste it into an issue in the project's repository/);
    assert.doesNotMatch(text, /Firefox|Safari|Edge/);
  });

  await context.test("ALiBi's distances fall in straight lines, on an axis that is explained", async () => {
    await choose(page, { pattern: "full", scheme: "alibi" });
    await pictures(page);
    const { width, dots } = await dotsOf(page, "distances");
    /** @param {number} distance */
    const barAt = (distance) => {
      const column = Math.round(width * (0.5 + distance / 129));
      return dots.filter((dot, place) => place % width === column && isLit(dot)).length;
    };
    for (const side of [-1, 1]) {
      const bars = [0, 12, 24, 36, 48, 60].map((distance) => barAt(side * distance));
      const falls = bars.slice(1).map((bar, n) => bars[n] - bar);
      assert.ok(Math.min(...falls) > 0.9 * Math.max(...falls), `the bars are ${bars}`);
    }
    assert.equal((await ticksOf(page, "distances"))[0], "−64 −32 0 32 64");
    assert.match(await page.innerText("#distances-title + span"), /height is logarithmic/);
    await choose(page, { reach: "Infinity" });
    assert.equal((await ticksOf(page, "distances"))[0], "−256 −128 0 128 256");
  });

  await context.test("BigBird at 2,048 tokens is about as dark as it is sparse, on a phone too", async () => {
    await choose(page, { tokens: 2048, pattern: "bigbird", scheme: "none" });
    await pictures(page);
    assert.equal(await page.innerText("#density"), "1.56%");
    for (const [width, dot] of /** @type {const} */ ([[320, "16 × 16"], [1400, "8 × 8"]])) {
      await page.setViewportSize({ width, height: 1000 });
      await page.locator("#overview-dots", { hasText: dot }).waitFor();
      const { dots } = await dotsOf(page, "overview");
      const brightness = dots.map(([red, green, blue]) => Math.max(red, green, blue) / 255);
      assert.ok(brightness.filter((share) => share > 0.35).length < 0.04 * dots.length);
      assert.ok(brightness.reduce((sum, share) => sum + share) < 0.1 * dots.length);
    }
  });

  await tellChoicesApart(context, page, 64);

  await context.test("a lone key among 2,048 shows, and the pointer finds it, on a phone too", async () => {
    const lone = { "pattern-eachSide": 0, "pattern-global": 0, "pattern-random": 1 };
    await choose(page, { tokens: 2048, scheme: "none", pattern: "bigbird", ...lone });
    await pictures(page);
    for (const screen of [320, 1400]) {
      await page.setViewportSize({ width: screen, height: 1000 });
      await page.locator("#overview-dots", { hasText: screen === 320 ? "16 × 16" : "8 × 8" }).waitFor();
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
      const { width, clientWidth, dots } = await dotsOf(page, "overview");
      assert.ok(width <= clientWidth, "the browser shrinks the picture");
      const lit = dots.flatMap((dot, place) => (isLit(dot) && place % (width + 1) ? [place] : []));
      // A few keys share a dot.
      assert.ok(lit.length > 1850 && lit.length <= 2048, `${lit.length} dots`);
      const place = lit[1000];
      assert.match(await pointAt(page, "overview", Math.floor(place / width), place % width), /: weight 0\.\d+, or/);
    }
  });

  await context.test("the close-up moves and zooms, and the ticks follow it", async () => {
    await choose(page, { pattern: "dilated" });
    await pictures(page);
    assert.deepEqual(await ticksOf(page, "overview"), Array(2).fill("0 512 1,024 1,536 2,047"));
    assert.deepEqual(await ticksOf(page, "close-up"), Array(2).fill("0 16 32 48 63"));
    await pointAt(page, "overview", 128, 128);
    await page.mouse.down();
    await page.mouse.up();
    await page.click("#zoom-in");
    await page.click("#zoom-in");
    const { width, dots } = await dotsOf(page, "close-up");
    assert.equal(width, 16);
    const [top, left] = pairIn(await pointAt(page, "close-up", 0, 0));
    assert.ok([top, left].every((first) => first >= 1016 && first < 1024), `${top}, ${left}`);
    assert.deepEqual(dots.map(isLit), dots.map((_, place) => (top + (place >> 4) - left - (place % 16)) % 4 === 0));
    assert.match((await ticksOf(page, "close-up"))[0], /1,024 1,028/);

    await pointAt(page, "close-up", 8, 8);
    await page.mouse.down();
    await pointAt(page, "close-up", 5, 6);
    await page.mouse.up();
    assert.deepEqual(pairIn(await pointAt(page, "close-up", 0, 0)), [top + 3, left + 2]);
    await page.keyboard.press("ArrowRight");
    assert.deepEqual(pairIn(await page.innerText("#close-up .readout")), [top + 8, left + 9]);
    await page.click("#zoom-out");
    assert.equal((await dotsOf(page, "close-up")).width, 32);
  });

  await context.test("a window has the keys that its parameters name", async () => {
    await choose(page, { tokens: 64, pattern: "window", "pattern-left": 5, "pattern-right": 2 });
    await pictures(page);
    const { dots } = await dotsOf(page, "overview");
    const isVisible = dots.map((_, place) => (place % 64) - (place >> 6)).map((distance) => distance >= -5 && distance <= 2);
    assert.deepEqual(dots.map(isLit), isVisible);
    assert.deepEqual(dots[63], [0, 0, 0, 255]);
    assert.equal(await page.innerText("#pair-counts"), `: ${isVisible.filter(Boolean).length} of 4,096`);
    assert.equal(await pointAt(page, "overview", 20, 23), "Query 20, key 23: hidden by the pattern.");
  });

  await context.test("a grid's weights are an image around the chosen query", async () => {
    assert.ok(await page.isHidden("#image"));
    await choose(page, { tokens: 128, pattern: "neighbourhood", "pattern-side": 3 });
    await pictures(page);
    const litTokens = async () => (await dotsOf(page, "image")).dots.flatMap((dot, token) => (isLit(dot) ? [token] : []));
    // The image has 8 rows of 16, and the query starts in its middle.
    assert.deepEqual(await litTokens(), [55, 56, 57, 71, 72, 73, 87, 88, 89]);
    assert.match(await pointAt(page, "image", 3, 9), /^Query 72, key 57: weight/);
    await pointAt(page, "image", 0, 15);
    await page.mouse.down();
    await page.mouse.up();
    assert.deepEqual(await litTokens(), [13, 14, 15, 29, 30, 31, 45, 46, 47]);
  });

  await context.test("every parameter changes the picture, and works at both ends of its range", async () => {
    await choose(page, { tokens: 64 });
    for (const [list, other] of /** @type {const} */ ([["pattern", { scheme: "none" }], ["scheme", { pattern: "full" }]])) {
      await choose(page, other);
      for (const key of await optionsOf(page, list)) {
        await choose(page, { [list]: key });
        for (const input of await page.locator(`#${list}-parameters input`).all()) {
          const [id, initial] = [await input.getAttribute("id"), await input.inputValue()];
          const ends = [];
          for (const end of ["min", "max"]) {
            await input.fill((await input.getAttribute(end)) ?? "");
            await pictures(page);
            ends.push((await dotsOf(page, "overview")).dots.join());
          }
          assert.ok(ends[0] !== ends[1], `${id} of ${key} changes nothing`);
          await input.fill(initial);
        }
      }
    }
  });
});
