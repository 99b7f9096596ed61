// The short call: arrays in, arrays out.

import { holdsNumbers } from "../wasm/js_core.js";
import { check, flag, isRecord, withOnly, word } from "./arguments.js";
import { checkRunOptions, given, present, submitted } from "./call.js";
import { describe } from "./description.js";
import { scoped } from "./device.js";
import { mismatch } from "./errors.js";
import { OwnedTensor, uploaded, viewOf } from "./tensors.js";

/** @import * as Api from "./api.js" */
/** @import { Connection } from "./lifetime.js" */
/** @typedef {Record<string, OwnedTensor>} Owned */

/** @param {string} name */
const isGradient = (name) => ["grad_output", "grad_lse"].includes(name);

/**
 * The layout of each tensor that the two passes write.
 * @param {Owned} numbers
 * @param {Api.Arrays} arrays
 * @param {{ lse: boolean, weights: boolean }} wanted
 */
function layoutsOfResults(numbers, arrays, wanted) {
  const [q, k, v] = ["q", "k", "v"].map((name) => {
    check(numbers[name], name, "an array", undefined);
    const { shape } = numbers[name];
    if (shape.length >= 2) return numbers[name];
    throw mismatch("shape", name, "[batch, heads, tokens, size] or its last two or three axes", `[${shape}]`);
  });
  const rows = q.shape.slice(0, -1);
  const table = Object(arrays.page_table);
  const keys = k.shape[k.shape.length - 2] * (table.shape?.at(-1) ?? table.length ?? 1);
  /** @type {Record<string, Api.Layout>} */
  const layouts = { output: { shape: [...rows, v.shape[v.shape.length - 1]], type: q.type.includes("f") ? q.type : "f32" } };
  if (wanted.lse) layouts.lse = { shape: rows };
  if (wanted.weights) layouts.weights = { shape: [...rows, keys] };
  if (!numbers.grad_output && !numbers.grad_lse) return layouts;
  layouts.statistics = { shape: [...rows, 2] };
  for (const name of Object.keys(numbers).filter(holdsNumbers)) layouts[`grad_${name}`] = { shape: numbers[name].shape };
  return layouts;
}

/**
 * @param {Connection} connection
 * @param {Api.Description} description
 * @param {Api.Arrays} arrays
 * @param {NonNullable<Parameters<Api.Engine["attend"]>[2]>} options
 * @returns {Promise<Api.Attended>}
 */
export async function attend(connection, description, arrays, options) {
  const { kernel = "auto", lse, weights } = withOnly(options, "options", ["kernel", "lse", "weights", "signal", "onProgress"]);
  const wanted = { lse: flag(lse, "lse"), weights: flag(weights, "weights") };
  checkRunOptions(options);
  check(isRecord(arrays), "arrays", "an object", arrays);
  check(arrays.cache === undefined, "cache", "none, since only a plan takes one", arrays.cache);
  const [text, core] = [describe(description), connection.core.withKernel(word(kernel, "kernel"))];
  /** @type {Owned} */
  const owned = {};
  let saved;
  try {
    /** @param {string} name */
    const isBackward = (name) => name.startsWith("grad_") && name in owned;
    // The arrays are read before the first wait, so the caller may then change them.
    const { call, buffers } = await scoped(connection.device, () => {
      for (const [name, array] of present(arrays)) {
        if (holdsNumbers(name) || isGradient(name)) owned[name] = uploaded(connection, name, array);
      }
      for (const [name, layout] of Object.entries(layoutsOfResults(owned, arrays, wanted))) {
        check(arrays[name] === undefined, name, "none among the arrays", arrays[name]);
        owned[name] = new OwnedTensor(core, name, layout);
      }
      return given(connection, text, Object.fromEntries(present({ ...arrays, ...owned }).filter(([name]) => !isBackward(name))));
    });
    const work = await core.record(call);
    saved = work.saved();
    await submitted(connection, { work, buffers }, options);
    if (saved) {
      const backward = given(connection, undefined, Object.fromEntries(present(owned).filter(([name]) => isBackward(name))));
      await submitted(connection, { ...backward, work: await core.recordBackward(saved, backward.call) }, options);
    }
    return await downloaded(connection, owned);
  } finally {
    Object.values(owned).forEach((tensor) => tensor.destroy());
    saved?.free();
    core.free();
  }
}

/**
 * @param {Connection} connection
 * @param {Owned} owned
 */
async function downloaded(connection, owned) {
  /** @param {string} name */
  const result = async (name) => ({
    data: /** @type {Float32Array} */ (await connection.core.download(viewOf(name, owned[name]), false)),
    shape: owned[name].shape,
  });
  /** @type {Api.Attended} */
  const attended = { output: await result("output") };
  if (owned.lse) attended.lse = await result("lse");
  if (owned.weights) attended.weights = await result("weights");
  for (const name of Object.keys(owned).filter((name) => `grad_${name}` in owned && holdsNumbers(name))) {
    (attended.gradients ??= {})[name] = await result(`grad_${name}`);
  }
  return attended;
}
