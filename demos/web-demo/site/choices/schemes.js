// The position schemes on offer. A model learns their tables. These are made up, to show each one's form.

import { imageShape, parameter } from "./settings.js";

/**
 * @typedef {object} Table
 * @property {number[]} shape
 * @property {(index: number[], noise: number) => number} at `noise` is random, from -1 to 1.
 */

/** @typedef {{ tokens: number, heads: number, headSize: number }} Sizes */
/** @typedef {import("../pkg/src/api.js").Description & { tables?: Record<string, Table> }} Terms */

/**
 * @typedef {import("./settings.js").Choice & {
 *   describe: (values: import("./settings.js").Values, sizes: Sizes) => Terms
 * }} Scheme
 */

/**
 * The first number of every query and key, in units of the square root of the head size. Trained
 * vectors share a direction too. With none, a position vector would add nothing on average.
 */
export const SHARED = 0.5;

/**
 * Position vectors that add about `score(row)` to a pair's score, and more or less by its tokens.
 * @param {Sizes} sizes
 * @param {number} rows
 * @param {(row: number) => number} score
 * @param {(row: number, column: number, noise: number) => number} rest the other numbers of a vector
 * @returns {Table}
 */
function vectors({ heads, headSize }, rows, score, rest = (_row, _column, noise) => noise) {
  return {
    shape: [heads, rows, headSize],
    at: ([, row, column], noise) => (column === 0 ? score(row) / SHARED : rest(row, column, noise)),
  };
}

/** @type {Record<string, Scheme>} */
export const SCHEMES = {
  none: {
    name: "None",
    sentence: "A pair's score depends only on its two tokens, and not on where they stand.",
    parameters: {},
    describe: () => ({}),
  },
  t5: {
    name: "T5",
    sentence: "Distances are sorted into buckets that widen with the distance, and each bucket adds its own number to the score.",
    parameters: {
      buckets: parameter("Buckets", 32, [4, 64], 2),
      farthest: parameter("Farthest distance", 128, [32, 2048]),
    },
    describe: ({ buckets, farthest }) => {
      const side = buckets / 2;
      /** @type {Table["at"]} */
      const at = ([bucket]) => (-2.5 * (bucket % side)) / side + ((bucket % side) % 2 ? -0.5 : 0.5);
      return {
        position: { type: "t5", bidirectional: true, max_distance: farthest },
        tables: { t5_table: { shape: [buckets], at } },
      };
    },
  },
  alibi: {
    name: "ALiBi",
    sentence: "The score falls by a fixed slope for each token between the query and the key.",
    parameters: { slope: parameter("Slope", 0.125, [0, 4], "any") },
    describe: ({ slope }, { heads }) => ({
      position: { type: "alibi" },
      tables: { alibi_slopes: { shape: [heads], at: () => slope } },
    }),
  },
  shaw: {
    name: "Shaw",
    sentence: "Each short distance has a vector that is added to the key, and all longer distances share the last one.",
    parameters: {
      left: parameter("Distances before", 10, [0, 256]),
      right: parameter("Distances after", 4, [0, 256]),
    },
    describe: ({ left, right }, sizes) => ({
      position: { type: "shaw", left, right },
      tables: { shaw_keys: vectors(sizes, left + right + 1, (row) => (row > 0 && row < left + right ? 2 : 0)) },
    }),
  },
  xl: {
    name: "Transformer-XL",
    sentence: "Each distance has a vector of sine waves that meets the query, so the scores ripple with the distance.",
    parameters: { reach: parameter("Farthest distance", 512, [1, 2048]) },
    describe: ({ reach }, sizes) => {
      /** @param {number} row */
      const ripple = (row) => Math.cos((row - reach) / 2) + 0.7 * Math.cos((row - reach) / 20);
      /** @param {number} row @param {number} column */
      const wave = (row, column) => Math.sin((row - reach) / 10_000 ** (column / sizes.headSize));
      /** @type {Table} */
      const bias = { shape: [sizes.heads, sizes.headSize], at: ([, column], noise) => (column ? noise / 2 : 0) };
      return {
        position: { type: "xl", left: reach, right: reach },
        tables: { xl_keys: vectors(sizes, 2 * reach + 1, ripple, wave), xl_content_bias: bias, xl_position_bias: bias },
      };
    },
  },
  deberta: {
    name: "DeBERTa",
    sentence: "Each bucket of distances has two vectors, of which one meets the query and the other meets the key.",
    parameters: {
      span: parameter("Buckets on each side", 16, [4, 64]),
      farthest: parameter("Farthest distance", 512, [64, 2048]),
    },
    describe: ({ span, farthest }, sizes) => {
      // Earlier keys have the later rows. These tables favour them, and the nearest most.
      const table = vectors(sizes, 2 * span, (row) => (row > span ? 1 : 0) - Math.abs(row - span) / span);
      return {
        // DeBERTa's checkpoints have another scale. This one is that of the other schemes, so the pictures compare.
        scale: 1 / Math.sqrt(sizes.headSize),
        position: { type: "deberta", max_distance: farthest },
        tables: { deberta_keys: table, deberta_queries: table },
      };
    },
  },
  grid: {
    name: "Offsets in an image",
    sentence: "The tokens are the pixels of an image, and each offset down and across adds its own number, as in Swin.",
    isGrid: true,
    parameters: { reach: parameter("Farthest offset", 6, [1, 63]) },
    describe: ({ reach }, { tokens }) => {
      /** @type {Table["at"]} */
      const at = ([, down, across]) => (-4 * Math.hypot(down - reach, across - reach)) / reach;
      return {
        position: { type: "grid", shape: imageShape(tokens) },
        tables: { grid_table: { shape: [1, 2 * reach + 1, 2 * reach + 1], at } },
      };
    },
  },
};
