// The patterns on offer. Each is described as in a case file.

import { imageShape, parameter } from "./settings.js";

/**
 * @typedef {import("./settings.js").Choice & {
 *   describe: (values: import("./settings.js").Values, tokens: number) => import("../pkg/src/api.js").Description
 * }} Pattern
 */

const eachSide = parameter("Keys on each side", 12, [0, 2048]);
const seed = parameter("Seed of the draw", 1, [0, 9999]);

/** @param {number} count */
const firstTokens = (count) => Array.from({ length: count }, (_, token) => token);
/** @type {(left: number, right: number, dilation?: number) => import("../pkg/src/api.js").Part} */
const window = (left, right, dilation = 1) => ({ type: "window", left, right, dilation });

/** @type {Record<string, Pattern>} */
export const PATTERNS = {
  full: {
    name: "Every key",
    sentence: "Each query sees every key, as in BERT.",
    parameters: {},
    describe: () => ({}),
  },
  causal: {
    name: "Causal",
    sentence: "Each query sees itself and the keys before it, as in GPT and Llama.",
    parameters: {},
    describe: () => ({ causal: true }),
  },
  window: {
    name: "Sliding window",
    sentence: "Each query sees only the keys near it, as in ModernBERT.",
    parameters: {
      left: parameter("Keys before", 12, [0, 2048]),
      right: parameter("Keys after", 12, [0, 2048]),
    },
    describe: ({ left, right }) => ({ pattern: [window(left, right)] }),
  },
  dilated: {
    name: "Dilated window",
    sentence: "The window skips keys at a fixed step, so the same number of keys reaches farther.",
    parameters: { eachSide, step: parameter("Step", 4, [1, 256]) },
    describe: ({ eachSide, step }) => ({ pattern: [window(eachSide, eachSide, step)] }),
  },
  longformer: {
    name: "Longformer",
    sentence: "Besides a window, a few evenly spaced global tokens see every key and are seen by every query.",
    parameters: { eachSide, global: parameter("Global tokens", 3, [0, 32]) },
    describe: ({ eachSide, global }, tokens) => ({
      pattern: [
        window(eachSide, eachSide),
        { type: "global", tokens: firstTokens(global).map((n) => Math.floor((n * tokens) / global)) },
      ],
    }),
  },
  bigbird: {
    name: "BigBird",
    sentence: "Each query sees a window, a few random keys, and the first tokens, which are global and see every key.",
    parameters: {
      eachSide,
      global: parameter("Global tokens", 2, [0, 32]),
      random: parameter("Random keys", 3, [0, 64]),
      seed,
    },
    describe: ({ eachSide, global, random, seed }) => ({
      pattern: [
        window(eachSide, eachSide),
        { type: "global", tokens: firstTokens(global) },
        { type: "random", count: random, seed },
      ],
    }),
  },
  blocks: {
    name: "BigBird in blocks",
    sentence: "BigBird's window, global tokens and random keys each come in whole blocks, which suits a GPU.",
    parameters: {
      block: parameter("Tokens in a block", 8, [2, 128]),
      eachSide: parameter("Blocks on each side", 1, [0, 64]),
      global: parameter("Global blocks", 1, [0, 8]),
      random: parameter("Random blocks", 2, [0, 16]),
      seed,
    },
    describe: ({ block, eachSide, global, random, seed }, tokens) => ({
      pattern: [
        { type: "chunks", size: [block], before: [eachSide], after: [eachSide] },
        { type: "global", tokens: firstTokens(Math.min(global * block, tokens)) },
        { type: "random", count: random, block, seed },
      ],
    }),
  },
  chunks: {
    name: "Causal chunks",
    sentence: "The input is cut into chunks, and a query looks back only to the start of its own, as in Llama 4.",
    parameters: { size: parameter("Tokens in a chunk", 24, [1, 2048]) },
    describe: ({ size }) => ({ causal: true, pattern: [{ type: "chunks", size: [size] }] }),
  },
  streaming: {
    name: "Streaming chunks",
    sentence: "A query sees its whole chunk and some chunks before it, as in models that follow live speech.",
    parameters: {
      size: parameter("Tokens in a chunk", 16, [1, 2048]),
      before: parameter("Chunks before", 1, [0, 64]),
    },
    describe: ({ size, before }) => ({ pattern: [{ type: "chunks", size: [size], before: [before] }] }),
  },
  prefix: {
    name: "Prefix, then causal",
    sentence: "Every query sees the whole prefix, such as a prompt, and the rest is causal, as in PaliGemma.",
    parameters: { share: parameter("Prefix, in % of tokens", 25, [0, 100]) },
    describe: ({ share }, tokens) => ({
      pattern: [window(tokens, 0), { type: "keys", first: 0, count: Math.round((share * tokens) / 100) }],
    }),
  },
  first: {
    name: "First and recent keys",
    sentence: "Each query sees the keys just before it and the input's first keys, which keeps a long stream steady.",
    parameters: {
      first: parameter("First keys", 4, [0, 2048]),
      recent: parameter("Recent keys", 16, [0, 2048]),
    },
    describe: ({ first, recent }) => ({
      causal: true,
      pattern: [window(recent, 0), { type: "keys", first: 0, count: first }],
    }),
  },
  neighbourhood: {
    name: "Neighbourhood in an image",
    sentence: "The tokens are the pixels of an image, and each sees a square around it, as in NAT.",
    isGrid: true,
    parameters: { side: parameter("Side of the square", 5, [1, 64]) },
    describe: ({ side }, tokens) => ({
      pattern: [{ type: "neighbourhood", shape: imageShape(tokens), size: [side, side] }],
    }),
  },
  spread: {
    name: "Dilated neighbourhood in an image",
    sentence: "The tokens are the pixels of an image, and each sees a square that skips pixels, as in DiNAT.",
    isGrid: true,
    parameters: { side: parameter("Keys along a side", 3, [1, 64]), step: parameter("Step", 2, [1, 32]) },
    describe: ({ side, step }, tokens) => ({
      pattern: [{ type: "neighbourhood", shape: imageShape(tokens), size: [side, side], dilation: [step, step] }],
    }),
  },
  swin: {
    name: "Shifted windows in an image",
    sentence: "The tokens are the pixels of an image that is cut into square windows, and each sees its own, as in Swin.",
    isGrid: true,
    parameters: { side: parameter("Side of a window", 4, [1, 64]), shift: parameter("Shift of the cuts", 2, [0, 63]) },
    describe: ({ side, shift }, tokens) => ({
      pattern: [{ type: "chunks", shape: imageShape(tokens), size: [side, side], shift: [shift, shift] }],
    }),
  },
};
