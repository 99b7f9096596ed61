// What a visitor does on the page, and what they see.

/** @typedef {import("playwright-core").Page} Page */

/** The address of the settings that run soonest. */
export const SMALL = "#tokens=64&pattern=full&scheme=none";

/** Waits for the page's code, which loads after the page. @param {Page} page */
const ready = (page) => page.locator("main:not([inert])").waitFor();

/**
 * Sets controls by their ids, in order.
 * @param {Page} page
 * @param {Record<string, string | number | boolean>} values
 */
export async function choose(page, values) {
  await ready(page);
  for (const [id, value] of Object.entries(values)) {
    const control = page.locator(`#${id}`);
    if (typeof value === "boolean") await control.setChecked(value);
    else if (await control.locator("option").count()) await control.selectOption(`${value}`);
    else await control.fill(`${value}`);
  }
}

/** @param {Page} page @param {string} id */
export async function optionsOf(page, id) {
  await ready(page);
  return page.locator(`#${id} option`).evaluateAll((/** @type {HTMLOptionElement[]} */ options) => options.map(({ value }) => value));
}

/** Waits for the work to end, and returns what the page says then. @param {Page} page */
export const outcome = (page) => page.locator("#status:not([data-state=busy])").innerText();

/** Waits for the pictures, which come before the figures. @param {Page} page */
export async function pictures(page) {
  await page.locator("#overview .ticks span, #status[data-state=failed]").first().waitFor();
  if (await page.locator("#status[data-state=failed]").count()) throw new Error(await page.innerText("#status"));
}

/**
 * A plot's dots, row by row, as red, green, blue and opacity.
 * @param {Page} page
 * @param {string} id
 */
export async function dotsOf(page, id) {
  const { text, ...sizes } = await page.locator(`#${id} canvas`).evaluate((/** @type {HTMLCanvasElement} */ canvas) => {
    const { width, height, clientWidth } = canvas;
    const bytes = canvas.getContext("2d")?.getImageData(0, 0, width, height).data ?? [];
    return { width, height, clientWidth, text: btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")) };
  });
  const bytes = Buffer.from(text, "base64");
  return { ...sizes, dots: Array.from({ length: bytes.length / 4 }, (_, dot) => [...bytes.subarray(4 * dot, 4 * dot + 4)]) };
}

/** Whether a dot has a colour of the scale, however dark, and is neither black nor grey. @param {number[]} dot */
export const isLit = ([red, green, blue]) => Math.min(red, green, blue) < 0.84 * Math.max(red, green, blue);

/** Whether nothing is drawn. @param {Page} page */
export const isBlank = async (page) => (await dotsOf(page, "overview")).dots.flat().every((byte) => byte === 0);

/** The query and the key that a plot's text is about. @param {string} readout */
export const pairIn = (readout) => readout.match(/^Query (\d+), key (\d+)/)?.slice(1).map(Number) ?? [];

/**
 * Changes one of the site's scripts on its way to the browser.
 * @param {Page} page
 * @param {string} path
 * @param {(script: string) => string} change
 */
export function alter(page, path, change) {
  return page.context().route(`**/${path}`, async (route) => {
    await route.fulfill({ contentType: "text/javascript", body: change(await (await route.fetch()).text()) });
  });
}

/**
 * Moves the pointer to the middle of one dot of a plot.
 * @param {Page} page
 * @param {string} id
 * @param {number} row
 * @param {number} column
 * @returns the text under the plot
 */
export async function pointAt(page, id, row, column) {
  const canvas = page.locator(`#${id} canvas`);
  const position = await canvas.evaluate(
    (/** @type {HTMLCanvasElement} */ canvas, [row, column]) => {
      const box = canvas.getBoundingClientRect();
      return { x: ((column + 0.5) * box.width) / canvas.width, y: ((row + 0.5) * box.height) / canvas.height };
    },
    [row, column],
  );
  await canvas.hover({ position });
  return page.innerText(`#${id} .readout`);
}

/** The marks across a plot, and those down it. @param {Page} page @param {string} id */
export const ticksOf = (page, id) =>
  Promise.all(["across", "down"].map(async (axis) => (await page.locator(`#${id} .ticks.${axis} span`).allInnerTexts()).join(" ")));
