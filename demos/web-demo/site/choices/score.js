// Score functions: some to start from, and what the page refuses or the library reports of one.

/** @typedef {{ message: string, line?: number }} Mistake */

export const EXAMPLES = {
  "Fade with the distance": "let distance = f32(abs(i - j));\nreturn score - 0.05 * distance;",
  "Waves": "let angle = f32(i - j) / 8.0;\nreturn score + 2.0 * cos(angle);",
  "Every eighth key": "if j % 8 == 0 {\n  return score + 3.0;\n}\nreturn score;",
  "Hide the later keys": "// -1e30 or less hides a pair.\nif j > i {\n  return -1e30;\n}\nreturn score;",
};

/** The library's own limit. */
const MOST_BYTES = 16_384;
/** WGSL has more line breaks than a text box shows. */
const LINE_BREAK = /\r\n|[\n\v\f\r\x85\u2028\u2029]/g;

/** @param {string} text */
export const isTooLong = (text) => text.length > MOST_BYTES || new TextEncoder().encode(text).length > MOST_BYTES;

/**
 * The text with spaces for its comments, and with the same line breaks.
 * @param {string} text
 */
export function withoutComments(text) {
  let [code, depth, isInLineComment] = ["", 0, false];
  for (let place = 0; place < text.length; place++) {
    const [letter, two] = [text[place], text.slice(place, place + 2)];
    if (letter.match(LINE_BREAK)) {
      [code, isInLineComment] = [code + letter, false];
    } else if (isInLineComment || (depth === 0 && two === "//")) {
      isInLineComment = true;
    } else if (two === "/*" || (depth > 0 && two === "*/")) {
      // Block comments nest.
      [code, depth, place] = [`${code} `, depth + (two === "/*" ? 1 : -1), place + 1];
    } else if (depth === 0) {
      code += letter;
    }
  }
  return code;
}

/**
 * Why the page will not run a text. Half-typed loops may never end, and would hang the GPU.
 * @param {string} text
 * @returns {Mistake | undefined}
 */
export function refusal(text) {
  if (isTooLong(text)) return { message: `The text is longer than ${MOST_BYTES.toLocaleString("en")} bytes.` };
  const line = withoutComments(text).split("\n").findIndex((code) => /\b(for|while|loop)\b/.test(code)) + 1;
  return line ? { line, message: "This page runs the text as you type, so it takes no loop, which might never end." } : undefined;
}

/**
 * The mistake that a failure is about, if it is about the score function.
 * @param {import("../worker/worker.js").Failure} failure
 * @param {string} text
 * @returns {Mistake | undefined}
 */
export function mistakeIn({ message, argument = "" }, text) {
  const found = argument.match(/^the custom score(?:, line (\d+))?$/);
  if (!found) return undefined;
  const cause = message.replace(`${argument}: `, "").replace("expected the body of a WGSL function, found ", "");
  const breaksBefore = (text.match(LINE_BREAK) ?? []).slice(0, Number(found[1]) - 1);
  const line = found[1] ? breaksBefore.filter((letters) => letters.endsWith("\n")).length + 1 : undefined;
  return { line, message: cause };
}
