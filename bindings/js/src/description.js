// Writes a description as the JSON of a case file, whose reader names any wrong field.

import { check, isList, isRecord } from "./arguments.js";
import { shown } from "./errors.js";

/**
 * `JSON.stringify` would refuse a bigint, and turn NaN into the null that asks for a default.
 * @param {unknown} value
 * @returns {string}
 */
function json(value) {
  if (value === undefined || value === null) return "null";
  if (["bigint", "boolean"].includes(typeof value) || Number.isFinite(value)) return String(value);
  if (typeof value === "string") return JSON.stringify(value.toWellFormed());
  if (isList(value)) return `[${Array.from(value, json)}]`;
  // No field takes such a list, so the reader refuses it and shows it.
  if (!isRecord(value)) return `[[${json(shown(value))}]]`;
  return `{${Object.entries(value).map(([name, field]) => `${json(name)}:${json(field)}`)}}`;
}

/**
 * Returns the text for any call's seed. Later changes to the description do not reach it.
 * @param {import("./api.js").Description} description
 * @returns {(seed: unknown) => string}
 */
export function describe(description) {
  check(isRecord(description), "description", "an object", description);
  const { pattern, dropout, ...rest } = description;
  const fields = json({ ...rest, pattern: isRecord(pattern) ? [pattern] : pattern }).slice(1, -1);
  const own = isRecord(dropout) ? { ...dropout } : undefined;
  return (seed) => `{${fields},"dropout":${json(own ? { ...own, seed: seed ?? own.seed } : dropout)}}`;
}
