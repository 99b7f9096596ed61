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

/**
 * Why the page will not run a text. Half-typed loops may never end, and would hang the GPU.
 * @param {string} text
 * @returns {Mistake | undefined}
 */
export function refusal(text) {
  if (text.length > MOST_BYTES || new TextEncoder().encode(text).length > MOST_BYTES) {
    return { message: `The text is longer than ${MOST_BYTES.toLocaleString("en")} bytes.` };
  }
  // WGSL has more line breaks than a text box shows, and its block comments nest.
  const pieces = text.matchAll(/\/\/|\/\*|\*\/|[\n\v\f\r\x85\u2028\u2029]|\w+/g);
  let [line, depth, isInLineComment] = [1, 0, false];
  for (const [piece] of pieces) {
    if (/^[^\w/*]/.test(piece)) [line, isInLineComment] = [line + Number(piece === "\n"), false];
    else if (isInLineComment) continue;
    else if (piece === "/*") depth++;
    else if (depth > 0) depth -= Number(piece === "*/");
    else if (piece === "//") isInLineComment = true;
    else if (["for", "while", "loop"].includes(piece)) {
      return { line, message: "This page runs the text as you type, so it takes no loop, which might never end." };
    }
  }
  return undefined;
}

/**
 * The mistake that one of the library's errors is about, if it is about the score function.
 * @param {string} error
 * @param {string} text
 * @returns {Mistake | undefined}
 */
export function mistakeIn(error, text) {
  const found = error.match(/^the custom score, line (\d+): expected the body of a WGSL function, found (.*)$/s);
  if (found) return { line: Number(found[1]), message: found[2] };
  // Chromium refuses a few texts that the library takes. It counts the whole shader's lines, but quotes the one.
  const [, message, quoted] = error.match(/:\d+:\d+ error: (.*)\n\s*(\S.*)/) ?? [];
  const line = quoted ? text.split("\n").findIndex((line) => line.includes(quoted.trim())) + 1 : 0;
  return line ? { line, message } : undefined;
}
