// The package's one error. The WebAssembly throws it too.

/** @import * as Api from "./api.js" */

/** @implements {Api.AttentionError} */
export class AttentionError extends Error {
  name = "AttentionError";

  /**
   * @param {Api.ErrorKind} kind
   * @param {string} message
   * @param {string} [argument]
   * @param {ErrorOptions} [options]
   */
  constructor(kind, message, argument, options) {
    super(message, options);
    this.kind = kind;
    this.argument = argument;
  }
}

/**
 * In the words of the library's own refusals.
 * @param {Api.ErrorKind} kind
 * @param {string} argument
 * @param {string} expected
 * @param {string} found
 */
export function mismatch(kind, argument, expected, found) {
  return new AttentionError(kind, `${argument}: expected ${expected}, found ${found}`, argument);
}

/**
 * A few words for any value.
 * @param {unknown} value
 */
export function shown(value) {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  if (Object(value) !== value) return String(value);
  return `an object of the class ${Object(value).constructor?.name ?? "Object"}`;
}
