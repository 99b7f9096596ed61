// The page on small screens, under a finger, and from the keyboard.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openPage } from "./browser.js";
import { choose, outcome, pairIn, pictures, pointAt, SMALL, ticksOf } from "./page.js";

/** @typedef {import("./page.js").Page} Page */

/**
 * Whether an element is on the screen from its top to its bottom, with nothing over it.
 * @param {Page} page
 * @param {string} selector
 */
const isInView = (page, selector) =>
  page.locator(selector).evaluate((shown) => {
    const { left, width, top, bottom } = shown.getBoundingClientRect();
    return [top + 2, bottom - 2].every((y) => shown.contains(document.elementFromPoint(left + width / 2, y)));
  });

/**
 * Moves a finger from the middle of a plot.
 * @param {Page} page
 * @param {string} id
 * @param {number} pixels downwards
 */
async function swipe(page, id, pixels) {
  const box = await page.locator(`#${id} .area`).boundingBox();
  assert.ok(box);
  const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
  const browser = await page.context().newCDPSession(page);
  await browser.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: [{ x, y }] });
  // The last moves stand still, so that the page does not glide on.
  for (const share of [0.25, 0.5, 0.75, 1, 1, 1]) {
    await browser.send("Input.dispatchTouchEvent", { type: "touchMove", touchPoints: [{ x, y: y + share * pixels }] });
    await page.waitForTimeout(60);
  }
  await browser.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
}

test("on a laptop", async (context) => {
  const page = await openPage(context, { path: "#tokens=64", screen: { viewport: { width: 1366, height: 768 } } });

  await context.test("the editor opens with the controls and both pictures in view", async () => {
    // The second height is what a browser's own bars leave of the first.
    for (const height of [768, 650]) {
      await page.setViewportSize({ width: 1366, height });
      await choose(page, { "has-score": true });
      await pictures(page);
      for (const selector of ["#tokens", "#pattern", "#scheme", "#score", "#examples", "#overview .area", "#close-up .area"]) {
        assert.ok(await isInView(page, selector), `${selector} at ${height}`);
      }
      await choose(page, { "has-score": false });
    }
  });

  await context.test("each plot has a name", async () => {
    await choose(page, { pattern: "neighbourhood", scheme: "none" });
    await pictures(page);
    for (const name of ["The weights of all pairs", "Close-up of the green frame", "One query's weights, as an image"]) {
      assert.equal(await page.getByRole("application", { name }).getAttribute("tabindex"), "0");
    }
    assert.equal(await page.getByRole("img", { name: "The mean weight at each distance" }).count(), 1);
  });

  await context.test("the arrows go on from their own place, past the mouse and through other settings", async () => {
    /** @param {string} id @param {string} key */
    const press = async (id, key) => {
      await page.press(`#${id} .area`, key);
      return page.innerText(`#${id} .readout`);
    };
    assert.deepEqual(pairIn(await press("overview", "Shift+ArrowDown")), [16, 0]);
    await pointAt(page, "overview", 50, 50);
    await page.mouse.move(0, 0);
    assert.deepEqual(pairIn(await press("overview", "ArrowRight")), [16, 1]);
    assert.match(await press("image", "ArrowLeft"), /row 4, column 3\./);
    await choose(page, { "pattern-side": 3 });
    await pictures(page);
    assert.match(await press("image", "ArrowUp"), /row 3, column 3\./);
    await choose(page, { tokens: 256 });
    await pictures(page);
    assert.match(await page.innerText("#image .readout"), /row 6, column 6\./);
    assert.deepEqual(pairIn(await press("close-up", "ArrowRight")), [16, 2]);
  });
});

test("on a phone", async (context) => {
  const screen = { viewport: { width: 360, height: 640 }, hasTouch: true, isMobile: true };
  const page = await openPage(context, { path: `${SMALL}&score=return score;`, screen });
  await outcome(page);

  await context.test("the close-up drags up and down, and the page stands still", async () => {
    await page.locator("#close-up").evaluate((plot) => plot.scrollIntoView({ block: "center" }));
    const [scrolled, [keys, queries]] = [await page.evaluate("scrollY"), await ticksOf(page, "close-up")];
    await swipe(page, "close-up", -90);
    const [movedKeys, movedQueries] = await ticksOf(page, "close-up");
    assert.deepEqual([movedKeys, await page.evaluate("scrollY")], [keys, scrolled]);
    assert.notEqual(movedQueries, queries);
    await swipe(page, "close-up", 120);
    assert.equal((await ticksOf(page, "close-up"))[1], queries);
  });

  await context.test("a swipe over all pairs scrolls and moves nothing, and a tap moves the close-up", async () => {
    await page.evaluate("scrollTo(0, 150)");
    const ticks = await ticksOf(page, "close-up");
    await swipe(page, "overview", -90);
    assert.ok((await page.evaluate(() => scrollY)) > 180);
    assert.deepEqual(await ticksOf(page, "close-up"), ticks);
    await page.tap("#overview .area");
    assert.notDeepEqual(await ticksOf(page, "close-up"), ticks);
  });

  await context.test("the editor opens under the picture", async () => {
    await choose(page, { "has-score": false });
    await choose(page, { "has-score": true });
    for (const selector of ["#score", "#overview .area"]) assert.ok(await isInView(page, selector), selector);
  });

  await context.test("each control can be in view with the picture, upright and on its side", async () => {
    for (const [width, height] of [[360, 640], [740, 360]]) {
      await page.setViewportSize({ width, height });
      await page.locator("main").evaluate((main) => main.scrollIntoView());
      for (const control of ["#tokens", "#pattern", "#scheme", "#score", "#examples"]) {
        await page.locator(control).evaluate((shown) => shown.scrollIntoView({ block: "nearest" }));
        assert.ok(await isInView(page, control), `${control} at ${width}`);
        assert.ok(await isInView(page, "#overview .area"), `the picture beside ${control} at ${width}`);
      }
      assert.ok(await page.evaluate((width) => document.documentElement.scrollWidth <= width, width));
    }
  });
});
