// Reads tensors on the device, and makes new ones.

import { check, checkGpuObject, count, counts, isRecord, withOnly, word } from "./arguments.js";
import { storedArray } from "./arrays.js";

/** @import * as Api from "./api.js" */
/** @import { Engine } from "../wasm/js_core.js" */

/**
 * A tensor as the WebAssembly reads it.
 * @typedef {object} View
 * @property {string} name
 * @property {GPUBuffer} [buffer]
 * @property {string} type
 * @property {Uint32Array} shape
 * @property {Uint32Array} [strides]
 * @property {number} offset
 */

/**
 * @param {string} name
 * @param {any} tensor
 * @returns {View}
 */
export function viewOf(name, tensor) {
  check(isRecord(tensor), name, "an object with a buffer and a shape", tensor);
  const fields = ["buffer", "shape", "type", "strides", "offset"];
  const { buffer, shape, type = "f32", strides, offset = 0 } = withOnly(tensor, name, fields);
  if (buffer !== undefined) checkGpuObject(buffer, `${name}.buffer`, "GPUBuffer");
  return {
    name,
    buffer: /** @type {GPUBuffer | undefined} */ (buffer),
    type: word(type, `${name}.type`),
    shape: counts(shape, `${name}.shape`),
    strides: strides === undefined ? undefined : counts(strides, `${name}.strides`),
    offset: count(offset, `${name}.offset`),
  };
}

/** @implements {Api.OwnedTensor} */
export class OwnedTensor {
  /**
   * Of zeros.
   * @param {Engine} core
   * @param {string} name
   * @param {Api.Layout} layout
   */
  constructor(core, name, layout) {
    const view = viewOf(name, layout);
    this.buffer = core.allocate(view);
    this.shape = [...view.shape];
    this.type = /** @type {Api.ElementType} */ (view.type);
    this.strides = view.strides && [...view.strides];
    this.offset = view.offset;
  }

  destroy() {
    this.buffer.destroy();
  }

  [Symbol.dispose]() {
    this.destroy();
  }
}

/**
 * The bytes go straight to the queue. Only 64-bit floats are converted first.
 * @param {import("./lifetime.js").Connection} connection
 * @param {string} name
 * @param {unknown} array
 */
export function uploaded({ core, device }, name, array) {
  let { bytes, type, shape } = storedArray(name, array);
  if (type === "f64") {
    bytes = new Uint8Array(Float32Array.from(new Float64Array(bytes.buffer, bytes.byteOffset, bytes.length / 8)).buffer);
  }
  type = { f64: "f32", bool: "u8" }[type] ?? type;
  const tensor = new OwnedTensor(core, name, { shape, type: /** @type {Api.ElementType} */ (type) });
  // The queue takes only whole words.
  const whole = bytes.length - (bytes.length % 4);
  const last = new Uint8Array(4);
  last.set(bytes.subarray(whole));
  if (whole > 0) device.queue.writeBuffer(tensor.buffer, 0, bytes.subarray(0, whole));
  if (whole < bytes.length) device.queue.writeBuffer(tensor.buffer, whole, last);
  return tensor;
}
