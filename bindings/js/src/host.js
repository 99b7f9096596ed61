// What needs no device.

import { check, count, counts, isRecord, withOnly } from "./arguments.js";
import { fileOf, storedArray } from "./arrays.js";
import { present } from "./call.js";
import { describe } from "./description.js";
import { loadChecks } from "./module.js";

/** @import * as Api from "./api.js" */

/**
 * @param {Api.Description} description
 * @param {Api.Arrays} arrays
 * @returns {[string, Uint8Array]}
 */
function caseOf(description, arrays) {
  check(isRecord(arrays), "arrays", "an object", arrays);
  const { seed, ...named } = arrays;
  return [describe(description)(seed), fileOf(present(named).map(([name, array]) => storedArray(name, array)))];
}

/** @type {typeof Api.reference} */
export async function reference(description, arrays, options = {}) {
  const { rows, wasm } = withOnly(options, "options", ["rows", "wasm"]);
  const checks = await loadChecks(wasm);
  return checks.reference(...caseOf(description, arrays), rows === undefined ? undefined : counts(rows, "rows"));
}

/** @type {typeof Api.visiblePairs} */
export async function visiblePairs(description, arrays, options = {}) {
  const { item = 0, head = 0, wasm } = withOnly(options, "options", ["item", "head", "wasm"]);
  const checks = await loadChecks(wasm);
  return checks.visiblePairs(...caseOf(description, arrays), count(item, "item"), count(head, "head"));
}
