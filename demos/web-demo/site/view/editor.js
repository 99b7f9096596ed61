// The text box of the score function, with line numbers and a mark on a mistaken line.

import { EXAMPLES } from "../choices/score.js";
import { element, whole } from "./dom.js";

const [FEWEST_ROWS, MOST_ROWS] = [4, 12];

const toggle = element("has-score", HTMLInputElement);
const examples = element("examples", HTMLSelectElement);
const text = element("score", HTMLTextAreaElement);
const [numbers, mark, message] = ["line-numbers", "mistaken-line", "mistake"].map((id) => element(id));

function followScroll() {
  numbers.style.translate = mark.style.translate = `0 ${-text.scrollTop}px`;
}

function refresh() {
  element("editor").hidden = !toggle.checked;
  const lines = text.value.split("\n");
  numbers.textContent = lines.map((_, line) => line + 1).join("\n");
  text.rows = Math.min(MOST_ROWS, Math.max(FEWEST_ROWS, lines.length + 1));
  examples.value = text.value;
  if (examples.selectedIndex < 0) examples.selectedIndex = 0;
  followScroll();
}

export function setUpEditor() {
  examples.append(...Object.entries(EXAMPLES).map(([name, body]) => new Option(name, body)));
  examples.addEventListener("input", () => (text.value = examples.value));
  text.value = Object.values(EXAMPLES)[0];
  text.addEventListener("scroll", followScroll);
  element("score-choice").addEventListener("input", refresh);
  refresh();
}

/** The function's body, if the visitor wants one. */
export const scoreText = () => (toggle.checked ? text.value : undefined);

/** @param {import("../choices/score.js").Mistake} [mistake] none clears the mark */
export function showMistake(mistake) {
  const line = mistake?.line;
  message.textContent = mistake ? (line ? `Line ${line}: ` : "") + mistake.message : "";
  text.ariaInvalid = String(Boolean(mistake));
  mark.hidden = !line;
  mark.style.setProperty("--line-number", `${line ?? 1}`);
}

/** @param {import("../worker/picture.js").Picture} [picture] none clears the warning */
export function showEmptyRows(picture) {
  element("empty-rows").textContent = picture?.emptyRows
    ? `${whole(picture.emptyRows)} of the ${whole(picture.tokens)} queries got no weights. The function hides all their keys.`
    : "";
}
