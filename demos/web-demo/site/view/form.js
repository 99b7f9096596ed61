// All controls of the settings, and the address that mirrors them.

import { addressOf, readAddress } from "../choices/address.js";
import { PATTERNS } from "../choices/patterns.js";
import { SCHEMES } from "../choices/schemes.js";
import { LENGTHS } from "../choices/settings.js";
import { whole } from "../numbers.js";
import { Chooser } from "./chooser.js";
import { element } from "./dom.js";
import { scoreText, setScoreText, setUpEditor } from "./editor.js";

/** Browsers refuse changes of the address that come too fast. */
const PAUSE_MILLISECONDS = 150;

const tokens = element("tokens", HTMLSelectElement);
const pattern = new Chooser("pattern", PATTERNS);
const scheme = new Chooser("scheme", SCHEMES);
/** @type {ReturnType<typeof setTimeout> | undefined} */
let pause;

/** @returns {import("../choices/settings.js").Settings} */
export const chosenSettings = () => ({ tokens: Number(tokens.value), pattern: pattern.chosen, scheme: scheme.chosen, score: scoreText() });

/** What is wrong with the first parameter that is wrong. */
export const complaint = () => pattern.complaint ?? scheme.complaint;

/** Whether the settings take the tokens for the pixels of an image. */
export const isGrid = () => Boolean(pattern.choice.isGrid || scheme.choice.isGrid);

/** The settings, in words. */
export function summary() {
  const own = scoreText() === undefined ? "" : " With your score function.";
  return `${whole(Number(tokens.value))} tokens. Pattern: ${pattern.summary}. Position scheme: ${scheme.summary}.${own}`;
}

function followAddress() {
  clearTimeout(pause);
  const { settings, notes } = readAddress(location.hash);
  [tokens.value, pattern.chosen, scheme.chosen] = [String(settings.tokens), settings.pattern, settings.scheme];
  setScoreText(settings.score);
  element("address-note").textContent = notes.join(" ");
}

function updateAddress() {
  clearTimeout(pause);
  pause = setTimeout(() => history.replaceState(null, "", addressOf(chosenSettings())), PAUSE_MILLISECONDS);
  element("address-note").textContent = "";
}

/** @param {() => void} onChange */
export function setUpForm(onChange) {
  tokens.append(...LENGTHS.map((length) => new Option(whole(length), String(length))));
  setUpEditor();
  followAddress();
  element("form").addEventListener("submit", (event) => event.preventDefault());
  element("workbench").addEventListener("input", () => {
    updateAddress();
    onChange();
  });
  addEventListener("hashchange", () => {
    followAddress();
    onChange();
  });
}
