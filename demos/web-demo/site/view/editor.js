// The text box of the score function, with line numbers and a mark on a mistaken line.

import { EXAMPLES } from "../choices/score.js";
import { element } from "./dom.js";
import { keepTexts, keptTexts } from "./kept.js";

const toggle = element("has-score", HTMLInputElement);
const list = element("examples", HTMLSelectElement);
const text = element("score", HTMLTextAreaElement);
const [editor, numbers, mark, message] = ["editor", "line-numbers", "mistaken-line", "mistake"].map((id) => element(id));
const examples = Object.values(EXAMPLES);
/** The visitor's own texts, which follow the examples in the list. Changing an example starts another. */
const drafts = keptTexts("drafts");

function followScroll() {
  numbers.style.translate = mark.style.translate = `0 ${-text.scrollTop}px`;
}

function refresh() {
  editor.hidden = !toggle.checked;
  numbers.textContent = text.value.split("\n").map((_, line) => line + 1).join("\n");
  followScroll();
}

/** @param {number} draft */
const optionFor = (draft) => new Option(`Your text ${draft + 1}`);

/** @param {number} draft one that there is, or the next */
function keepAs(draft) {
  if (draft === drafts.length) list.append(optionFor(draft));
  drafts[draft] = text.value;
  list.selectedIndex = examples.length + draft;
  keepTexts("drafts", drafts);
}

export function setUpEditor() {
  list.append(...Object.keys(EXAMPLES).map((name) => new Option(name)), ...drafts.map((_, draft) => optionFor(draft)));
  list.selectedIndex = drafts.length ? list.length - 1 : 0;
  const showChosen = () => (text.value = [...examples, ...drafts][list.selectedIndex]);
  showChosen();
  list.addEventListener("input", showChosen);
  text.addEventListener("input", () => {
    const draft = list.selectedIndex - examples.length;
    keepAs(draft < 0 ? drafts.length : draft);
  });
  text.addEventListener("scroll", followScroll);
  editor.addEventListener("input", refresh);
  toggle.addEventListener("input", () => {
    refresh();
    if (toggle.checked) editor.scrollIntoView();
  });
}

/** The function's body, if the visitor wants one. */
export const scoreText = () => (toggle.checked ? text.value : undefined);

/** @param {string | undefined} body none closes the editor */
export function setScoreText(body) {
  toggle.checked = body !== undefined;
  if (body !== undefined) {
    text.value = body;
    list.selectedIndex = [...examples, ...drafts].indexOf(text.value);
    if (list.selectedIndex < 0) keepAs(drafts.length);
  }
  refresh();
}

/** @param {import("../choices/score.js").Mistake} [mistake] none clears the mark */
export function showMistake(mistake) {
  const line = mistake?.line;
  message.textContent = mistake ? (line ? `Line ${line}: ` : "") + mistake.message : "";
  text.ariaInvalid = String(Boolean(mistake));
  mark.hidden = !line;
  mark.style.setProperty("--line-number", `${line ?? 1}`);
}
