// Bounds numbers, and writes them for a reader.

/** @param {number} number @param {number} least @param {number} most */
export const clamp = (number, least, most) => Math.min(most, Math.max(least, number));

/** @param {number} number */
export const whole = (number) => number.toLocaleString("en");

/** @param {number} number which is not negative */
export const rounded = (number) =>
  number !== 0 && (number < 1e-4 || number >= 1e9)
    ? number.toExponential(2)
    : number.toLocaleString("en", { maximumSignificantDigits: 3 });
