// Turns settings into a call on seeded inputs, by way of a case file.

import { PATTERNS } from "../choices/patterns.js";
import { SCHEMES, SHARED } from "../choices/schemes.js";
import { Call } from "../pkg/web_demo.js";

/** @typedef {import("../choices/schemes.js").Table} Table */

/**
 * @param {Table} table
 * @param {number} seed
 */
function fill({ shape, at }, seed) {
  const values = new Float32Array(shape.reduce((count, length) => count * length));
  const index = shape.map(() => 0);
  let state = Math.imul(seed, 0x9e3779b9);
  for (let place = 0; place < values.length; place++) {
    // Marsaglia's xorshift.
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    values[place] = at(index, state / 2 ** 31);
    for (let axis = shape.length - 1; axis >= 0 && ++index[axis] === shape[axis]; axis--) index[axis] = 0;
  }
  return values;
}

/**
 * A safetensors file: the header's length, the header, and the numbers.
 * @param {object} description
 * @param {Record<string, Table>} tables
 */
function caseFile(description, tables) {
  /** @type {Record<string, object>} */
  const header = { __metadata__: { attention: JSON.stringify(description) } };
  let end = 0;
  const contents = Object.entries(tables).map(([name, table], number) => {
    const values = fill(table, number + 1);
    header[name] = { dtype: "F32", shape: table.shape, data_offsets: [end, (end += values.byteLength)] };
    return values;
  });
  const text = new TextEncoder().encode(JSON.stringify(header));
  const file = new Uint8Array(8 + text.length + end);
  let start = 0;
  for (const { buffer, byteLength } of [BigUint64Array.of(BigInt(text.length)), text, ...contents]) {
    file.set(new Uint8Array(buffer, 0, byteLength), start);
    start += byteLength;
  }
  return file;
}

/**
 * Lends a call to `use`. The first head has the same inputs whatever the number of heads.
 * @template T
 * @param {import("../choices/settings.js").Settings} settings
 * @param {{ heads: number, headSize: number }} sizes
 * @param {(call: Call) => Promise<T>} use
 */
export async function withCall({ tokens, pattern, scheme, score }, { heads, headSize }, use) {
  const { position, tables } = SCHEMES[scheme.key].describe(scheme.values, { tokens, heads, headSize });
  const custom = score === undefined ? undefined : { score: score.toWellFormed() };
  const description = { ...PATTERNS[pattern.key].describe(pattern.values, tokens), position, custom };
  /** @type {Table} */
  const noise = { shape: [1, heads, tokens, headSize], at: (_, noise) => noise };
  const shared = SHARED * Math.sqrt(headSize);
  /** @type {Table} */
  const aligned = { ...noise, at: (index, noise) => (index[3] === 0 ? shared : noise) };
  const call = new Call(caseFile(description, { q: aligned, k: aligned, v: noise, ...tables }));
  try {
    return await use(call);
  } finally {
    call.free();
  }
}
