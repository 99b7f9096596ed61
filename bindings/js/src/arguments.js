// Checks the types of arguments, which WebAssembly would convert in silence.

import { mismatch, shown } from "./errors.js";

/**
 * @param {unknown} isRight
 * @param {string} argument
 * @param {string} expected
 * @param {unknown} value
 * @returns {asserts isRight}
 */
export function check(isRight, argument, expected, value) {
  if (!isRight) throw mismatch(value === undefined ? "presence" : "value", argument, expected, shown(value));
}

/**
 * @param {unknown} value
 * @param {string} argument
 */
export function count(value, argument) {
  check(typeof value === "number" && value >>> 0 === value, argument, "a whole number from 0 to 2^32 - 1", value);
  return value;
}

/**
 * @param {unknown} values
 * @param {string} argument
 */
export function counts(values, argument) {
  check(isList(values), argument, "a list of whole numbers", values);
  return Uint32Array.from(values, (value, index) => count(value, `${argument}[${index}]`));
}

/**
 * @param {unknown} value
 * @param {string} argument
 */
export function flag(value, argument) {
  check(value === undefined || typeof value === "boolean", argument, "true or false", value);
  return value ?? false;
}

/**
 * @param {unknown} value
 * @param {string} argument
 */
export function word(value, argument) {
  check(typeof value === "string", argument, "a string", value);
  return value;
}

/**
 * @param {unknown} value
 * @returns {value is ArrayLike<unknown>}
 */
export function isList(value) {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
}

/**
 * Whether it has only fields to give. A promise or a map would read as empty.
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export function isRecord(value) {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/**
 * A misspelt field would otherwise be ignored.
 * @template {object} T
 * @param {T} object
 * @param {string} argument
 * @param {string[]} known
 * @returns {T}
 */
export function withOnly(object, argument, known) {
  check(isRecord(object), argument, "an object", object);
  const stray = Object.keys(object).find((name) => !known.includes(name));
  if (stray === undefined) return object;
  throw mismatch("presence", `${argument}.${stray}`, `a field out of ${known.join(", ")}`, "another");
}

/**
 * WebGPU's classes are no globals in Node, so its objects are known by their methods.
 * @param {unknown} value
 * @param {string} argument
 * @param {"GPUDevice" | "GPUBuffer" | "GPUCommandEncoder"} type
 */
export function checkGpuObject(value, argument, type) {
  const method = { GPUDevice: "createBuffer", GPUBuffer: "mapAsync", GPUCommandEncoder: "beginComputePass" }[type];
  check(typeof Object(value)[method] === "function", argument, `a ${type}`, value);
}
