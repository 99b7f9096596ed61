// Compares the pictures of all patterns, and of all schemes, with each other.

import assert from "node:assert/strict";
import { choose, dotsOf, isLit, optionsOf, outcome, pictures } from "./page.js";

/** @typedef {Awaited<ReturnType<typeof dotsOf>>} Dots */

/**
 * The share of the dots, lit in either of two plots, whose colours plainly differ.
 * @param {Dots} first
 * @param {Dots} second
 * @param {number} plainly a sum of differences in red, green and blue
 */
function difference(first, second, plainly) {
  const side = Math.max(first.width, second.width);
  let [lit, different] = [0, 0];
  for (let place = 0; place < side * side; place++) {
    const [a, b] = [first, second].map(({ width, dots }) => {
      const [row, column] = [place / side, place % side].map((along) => Math.floor((along * width) / side));
      return dots[row * width + column];
    });
    if (!isLit(a) && !isLit(b)) continue;
    lit++;
    different += Number(isLit(a) !== isLit(b) || a.reduce((sum, _, n) => sum + Math.abs(a[n] - b[n]), 0) > plainly);
  }
  return different / lit;
}

/**
 * Goes through a list, and finds the two choices whose pictures are most alike.
 * @param {import("./page.js").Page} page
 * @param {string} list
 * @param {number} plainly
 * @param {boolean} toTheEnd whether each run goes on to its figures
 */
async function mostAlike(page, list, plainly, toTheEnd) {
  /** @type {Map<string, Dots[]>} */
  const seen = new Map();
  let closest = { share: Infinity, pair: "" };
  for (const key of await optionsOf(page, list)) {
    await choose(page, { [list]: key });
    await pictures(page);
    assert.match(await page.innerText(`#${list}-sentence`), /^[A-Z][^.]+\.$/);
    const plots = [await dotsOf(page, "overview"), await dotsOf(page, "close-up")];
    for (const [other, others] of seen) {
      const share = Math.max(...plots.map((plot, n) => difference(plot, others[n], plainly)));
      if (share < closest.share) closest = { share, pair: `${other} and ${key}` };
    }
    seen.set(key, plots);
    if (!toTheEnd) continue;
    assert.match(await outcome(page), /^Ran on/, key);
    assert.ok(Number(await page.innerText("#error")) < 5e-5, key);
    for (const id of ["#time", "#dense-time"]) assert.match(await page.innerText(id), /^[\d.,]+ ms$/);
  }
  assert.ok(seen.size > 1);
  return closest;
}

/**
 * At the shortest length, it checks each choice's figures too.
 * @param {import("node:test").TestContext} context
 * @param {import("./page.js").Page} page
 * @param {number} tokens
 */
export async function tellChoicesApart(context, page, tokens) {
  await context.test(`at ${tokens} tokens, no two patterns hide the same pairs`, async (context) => {
    await choose(page, { tokens, scheme: "none" });
    const { share, pair } = await mostAlike(page, "pattern", Infinity, tokens === 64);
    context.diagnostic(`${pair} differ in ${share.toFixed(2)} of their dots`);
    assert.ok(share > 0.1, pair);
  });

  await context.test(`at ${tokens} tokens, no two schemes have the same colours in a window`, async (context) => {
    await choose(page, { tokens, pattern: "window" });
    const { share, pair } = await mostAlike(page, "scheme", 40, tokens === 64);
    context.diagnostic(`${pair} differ in ${share.toFixed(2)} of their dots`);
    assert.ok(share > 0.25, pair);
  });
}
