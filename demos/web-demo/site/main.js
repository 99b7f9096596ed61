// Runs the chosen call whenever a control changes, and shows its results as they come.

import { PATTERNS } from "./choices/patterns.js";
import { SCHEMES } from "./choices/schemes.js";
import { mistakeIn, refusal } from "./choices/score.js";
import { ask, stop } from "./requests.js";
import { Chooser } from "./view/chooser.js";
import { showLegend } from "./view/colours.js";
import { showDistances } from "./view/distances.js";
import { element, whole } from "./view/dom.js";
import { scoreText, setUpEditor, showEmptyRows, showMistake } from "./view/editor.js";
import { showDensity, showFigures } from "./view/figures.js";
import { showImage } from "./view/image.js";
import { setUpMatrix, showMatrix } from "./view/matrix.js";
import { addLine, beginReport, copyReport, cutReportShort } from "./view/report.js";
import { isBusy, showProgress, showState } from "./view/status.js";

const pattern = new Chooser("pattern", PATTERNS, "bigbird");
const scheme = new Chooser("scheme", SCHEMES, "t5");
let isSurveying = false;

/** @param {import("./worker/picture.js").Picture} [picture] none clears all that shows one */
function showPicture(picture) {
  const isGrid = Boolean(pattern.choice.isGrid || scheme.choice.isGrid);
  showImage(picture, isGrid);
  showMatrix(picture, isGrid);
  showDistances(picture);
  showLegend(picture?.scale);
  showDensity(picture);
  showEmptyRows(picture);
}

/** @param {string} reason */
function stopWork(reason) {
  stop();
  if (isSurveying) cutReportShort(reason);
  isSurveying = false;
}

/** @param {import("./choices/score.js").Mistake} mistake */
function refuseScore(mistake) {
  showMistake(mistake);
  showState("failed", `The score function has a mistake${mistake.line ? ` in line ${mistake.line}` : ""}.`);
}

/** @param {{ name: string, isSoftware: boolean }} adapter */
function describeAdapter({ name, isSoftware }) {
  return isSoftware ? `${name}, a software adapter: its times say nothing about a GPU` : name;
}

function run() {
  stopWork("A change of the settings stopped it.");
  // Whatever comes of the new settings, the old results are not theirs.
  showPicture();
  showFigures({});
  showMistake();
  element("shown").textContent = "";

  const [tokens, score] = [Number(element("tokens", HTMLSelectElement).value), scoreText()];
  const complaint = pattern.complaint ?? scheme.complaint;
  if (complaint) return showState("failed", complaint);
  const refused = refusal(score ?? "");
  if (refused) return refuseScore(refused);

  const own = score === undefined ? "" : " With your score function.";
  element("shown").textContent = `${whole(tokens)} tokens. Pattern: ${pattern.summary}. Position scheme: ${scheme.summary}.${own}`;
  showState("busy", "Starting…");
  let [adapter, matches] = ["", false];
  ask({ kind: "run", settings: { tokens, pattern: pattern.chosen, scheme: scheme.chosen, score } }, (news) => {
    if (news.adapter) adapter = describeAdapter(news.adapter);
    if (news.progress) showProgress(news.progress);
    if (news.picture) showPicture(news.picture);
    if (news.figures) showFigures(news.figures);
    matches ||= Boolean(news.figures?.comparison?.matches);
    if (news.isDone && matches) showState("done", `Ran on ${adapter}.`);
    if (news.isDone && !matches) showState("failed", `The output's error is larger than allowed. It ran on ${adapter}.`);
    if (news.failure === undefined) return;
    const mistake = mistakeIn(news.failure, score ?? "");
    if (mistake) refuseScore(mistake);
    else showState("failed", news.failure);
  });
}

function survey() {
  stopWork("It was started again.");
  isSurveying = true;
  beginReport();
  showState("busy", "Starting the check…");
  ask({ kind: "survey" }, ({ progress, line, faults, failure }) => {
    if (progress) showProgress(progress);
    if (line !== undefined) addLine(line);
    if (failure !== undefined) {
      stopWork(failure);
      showState("failed", failure);
    }
    if (faults === undefined) return;
    isSurveying = false;
    if (faults > 0) showState("failed", `${faults} of the checks failed. The report says which.`);
    else showState("done", "Every check passed.");
    copyReport();
  });
}

setUpEditor();
setUpMatrix();
element("form").addEventListener("input", run);
element("form").addEventListener("submit", (event) => event.preventDefault());
element("survey").addEventListener("click", survey);
element("copy").addEventListener("click", copyReport);
element("stop").addEventListener("click", () => {
  if (!isBusy()) return run();
  stopWork("You stopped it.");
  showState("stopped", "Stopped.");
});
run();
