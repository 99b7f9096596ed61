// What a visitor can choose, as plain data that passes between the page and its worker.

/**
 * @typedef {object} Parameter
 * @property {string} label
 * @property {number} initial
 * @property {number} least
 * @property {number} most
 * @property {number | "any"} step
 */

/**
 * @typedef {object} Choice A pattern or a position scheme.
 * @property {string} name
 * @property {string} sentence
 * @property {Record<string, Parameter>} parameters
 * @property {boolean} [isGrid] Whether it takes the tokens for the pixels of an image.
 */

/** @typedef {Record<string, number>} Values A number for each parameter of a choice. */
/** @typedef {{ key: string, values: Values }} Chosen */

/**
 * @typedef {object} Settings
 * @property {number} tokens
 * @property {Chosen} pattern
 * @property {Chosen} scheme
 * @property {string} [score] The body of a score function, in WGSL.
 */

export const LENGTHS = [64, 128, 256, 512, 1024, 2048];

/**
 * @param {string} label
 * @param {number} initial
 * @param {[number, number]} range
 * @param {number | "any"} step
 * @returns {Parameter}
 */
export function parameter(label, initial, [least, most], step = 1) {
  return { label, initial, least, most, step };
}

/**
 * The values that a parameter takes, in words.
 * @param {Parameter} parameter
 */
export function allowedValues({ least, most, step }) {
  const kind = { any: "a number", 1: "a whole number", 2: "an even number" }[step];
  return `${kind} from ${least} to ${most.toLocaleString("en")}`;
}

/**
 * The height and the width of the image that the tokens make.
 * @param {number} tokens a power of two
 */
export function imageShape(tokens) {
  const height = 2 ** Math.floor(Math.log2(tokens) / 2);
  return [height, tokens / height];
}
