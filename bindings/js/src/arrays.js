// Reads arrays of the host, and packs them as the tensors of a case file.

import { check, counts, isList, withOnly } from "./arguments.js";
import { mismatch, shown } from "./errors.js";

/** @typedef {{ name: string, bytes: Uint8Array, type: string, shape: number[] }} StoredArray */

/** @type {Record<string, string>} */
const TYPES = {
  Float16Array: "f16",
  Float32Array: "f32",
  Float64Array: "f64",
  Int8Array: "i8",
  Int16Array: "i16",
  Int32Array: "i32",
  BigInt64Array: "i64",
  Uint8Array: "u8",
  Uint8ClampedArray: "u8",
  Uint16Array: "u16",
  Uint32Array: "u32",
  BigUint64Array: "u64",
};

/** @param {unknown} value */
export function isHostArray(value) {
  return isList(value) || "data" in Object(value);
}

/** The tensors that a list of whole numbers means integers for. In any other, they are floats. */
const OF_INTEGERS = /(_lengths|_starts|_ids|mask|page_table|selected)$|^user_/i;

/**
 * @param {string} name
 * @param {unknown[]} list
 * @returns {[ArrayBufferView, string]}
 */
function typed(name, list) {
  const values = Array.from(list);
  const kind = typeof values[0];
  for (const [index, value] of values.entries()) {
    const isRight = typeof value === kind && ["number", "bigint", "boolean"].includes(kind);
    check(isRight, `${name}[${index}]`, "all numbers, all bigints or all booleans", value);
    check(typeof value !== "bigint" || BigInt.asIntN(64, value) === value, `${name}[${index}]`, "64 bits", value);
  }
  if (kind === "boolean") return [Uint8Array.from(values, Number), "bool"];
  if (kind === "bigint" || (OF_INTEGERS.test(name) && values.every(Number.isSafeInteger))) {
    return [BigInt64Array.from(/** @type {bigint[]} */ (values), BigInt), "i64"];
  }
  return [Float64Array.from(values, Number), "f64"];
}

/**
 * @param {string} name
 * @param {any} array
 * @returns {StoredArray}
 */
export function storedArray(name, array) {
  check(isHostArray(array), name, "an array, or an object with data and a shape", array);
  const given = isList(array) ? { data: array, shape: [array.length] } : array;
  const { data, shape: lengths, type: wanted } = withOnly(given, name, ["data", "shape", "type"]);
  check(isList(data), `${name}.data`, "a typed array or an array", data);
  const shape = [...counts(lengths, `${name}.shape`)];
  const size = shape.reduce((product, length) => product * length, 1);
  if (size !== data.length) throw mismatch("shape", name, `${size} elements for [${shape}]`, `${data.length}`);

  const [view, own] = Array.isArray(data) ? typed(name, data) : [data, TYPES[Object(data)[Symbol.toStringTag]]];
  const type = own === "u16" && ["f16", "bf16"].includes(wanted) ? wanted : own;
  if (wanted !== undefined && wanted !== type) {
    throw mismatch("type", `${name}.type`, `${own}, as its data has, or none`, shown(wanted));
  }
  const { buffer, byteOffset, byteLength } = /** @type {ArrayBufferView} */ (view);
  return { name, bytes: new Uint8Array(buffer, byteOffset, byteLength), type, shape };
}

/**
 * A safetensors file: the header's length, the header, and the elements.
 * @param {StoredArray[]} arrays
 */
export function fileOf(arrays) {
  let end = 0;
  const entries = arrays.map(({ name, bytes, type, shape }) => [
    name,
    { dtype: type.toUpperCase(), shape, data_offsets: [end, (end += bytes.length)] },
  ]);
  const header = new TextEncoder().encode(JSON.stringify(Object.fromEntries(entries)));
  const file = new Uint8Array(8 + header.length + end);
  new DataView(file.buffer).setUint32(0, header.length, true);
  let start = 8;
  for (const bytes of [header, ...arrays.map(({ bytes }) => bytes)]) {
    file.set(bytes, start);
    start += bytes.length;
  }
  return file;
}
