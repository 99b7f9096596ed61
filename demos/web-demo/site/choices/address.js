// Settings as the part of an address after its #, which a browser sends to no server.

import { whole } from "../numbers.js";
import { PATTERNS } from "./patterns.js";
import { SCHEMES } from "./schemes.js";
import { isTooLong } from "./score.js";
import { allowedValues, LENGTHS } from "./settings.js";

/** @typedef {import("./settings.js").Settings} Settings */

const USUAL = { tokens: 256, pattern: "bigbird", scheme: "t5" };

/** @param {Settings} settings */
export function addressOf({ tokens, pattern, scheme, score }) {
  const fields = new URLSearchParams({ tokens: String(tokens) });
  for (const [list, { key, values }] of Object.entries({ pattern, scheme })) {
    fields.set(list, key);
    for (const [name, value] of Object.entries(values)) fields.set(`${list}.${name}`, String(value));
  }
  if (score !== undefined && !isTooLong(score)) fields.set("score", score);
  return `#${fields}`;
}

/** @param {string} text @param {import("./settings.js").Parameter} parameter */
function fits(text, { least, most, step }) {
  const number = text.trim() ? Number(text) : NaN;
  return number >= least && number <= most && (step === "any" || (number - least) % step === 0);
}

/** @param {string} hash */
function isDamaged(hash) {
  try {
    decodeURIComponent(hash);
    return false;
  } catch {
    return true;
  }
}

/**
 * An address may be anyone's, so what does not fit is replaced, and the notes quote none of it.
 * @param {string} hash
 * @returns {{ settings: Settings, notes: string[] }}
 */
export function readAddress(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const notes = isDamaged(hash) ? ["The address is damaged, or cut short."] : [];

  /** @param {string} name @param {(text: string) => boolean} isAllowed @param {string} note */
  const take = (name, isAllowed, note) => {
    const text = fields.get(name);
    fields.delete(name);
    if (text === null) return undefined;
    if (isAllowed(text)) return text;
    notes.push(note);
    return undefined;
  };

  /** @param {"pattern" | "scheme"} list @param {Record<string, import("./settings.js").Choice>} choices */
  const takeChoice = (list, choices) => {
    const unknown = `The address names an unknown ${list}, so the page uses ${choices[USUAL[list]].name}.`;
    const key = take(list, (text) => Object.hasOwn(choices, text), unknown) ?? USUAL[list];
    const values = Object.entries(choices[key].parameters).map(([name, parameter]) => {
      const note = `In the address, “${parameter.label}” is not ${allowedValues(parameter)}, so the page uses ${parameter.initial}.`;
      return [name, Number(take(`${list}.${name}`, (text) => fits(text, parameter), note) ?? parameter.initial)];
    });
    return { key, values: Object.fromEntries(values) };
  };

  const otherLength = `The address has a length that is not on offer, so the page uses ${whole(USUAL.tokens)} tokens.`;
  const settings = {
    tokens: Number(take("tokens", (text) => LENGTHS.includes(Number(text)), otherLength) ?? USUAL.tokens),
    pattern: takeChoice("pattern", PATTERNS),
    scheme: takeChoice("scheme", SCHEMES),
    score: take("score", (text) => !isTooLong(text), "The address has a score function that is too long, so the page leaves it out."),
  };
  if (fields.size > 0) notes.push("The page ignores parts of the address that it does not know.");
  return { settings, notes };
}
