// Decides what the worker does, and shows its results as they come. A check of the GPU takes minutes, so
// only its own Stop ends it, and the pictures wait for it.

import { mistakeIn, refusal } from "./choices/score.js";
import { ask, isLoading, stop } from "./requests.js";
import { showLegend } from "./view/colours.js";
import { showDistances } from "./view/distances.js";
import { element } from "./view/dom.js";
import { showMistake } from "./view/editor.js";
import { showDensity, showFigures } from "./view/figures.js";
import { chosenSettings, complaint, isGrid, setUpForm, summary } from "./view/form.js";
import { showImage } from "./view/image.js";
import { setUpMatrix, showMatrix } from "./view/matrix.js";
import { addLine, beginReport, cutReportShort, finishReport, setUpReport } from "./view/report.js";
import { isBusy, setUpBar, showProgress, showState } from "./view/status.js";

/**
 * The check that is running, and whether a run is to follow it.
 * @type {{ progress: { step: string, share: number }, isRunOwed: boolean } | undefined}
 */
let check;

/** @param {import("./worker/picture.js").Picture} [picture] none clears all that shows one */
function showPicture(picture) {
  showImage(picture, isGrid());
  showMatrix(picture, isGrid());
  showDistances(picture);
  showLegend(picture?.scale);
  showDensity(picture);
}

function clearResults() {
  showPicture();
  showFigures({});
  showMistake();
  element("shown").textContent = "";
}

/** @param {import("./choices/score.js").Mistake} mistake */
function refuseScore(mistake) {
  showMistake(mistake);
  showState("failed", `The score function has a mistake${mistake.line ? ` in line ${mistake.line}` : ""}.`);
}

function run() {
  // Whatever comes of the new settings, the old results are not theirs.
  clearResults();
  if (check) {
    check.isRunOwed = true;
    return showCheck();
  }
  stop();
  const [settings, wrong] = [chosenSettings(), complaint()];
  if (wrong) return showState("failed", wrong);
  const refused = refusal(settings.score ?? "");
  if (refused) return refuseScore(refused);

  element("shown").textContent = summary();
  showState("busy", isLoading() ? "Loading the library… If this message stays, reload the page." : "Starting…");
  ask({ kind: "run", settings }, ({ progress, picture, figures, verdict, failure }) => {
    if (progress) showProgress(progress);
    if (picture) showPicture(picture);
    if (figures) showFigures(figures);
    if (verdict) showState(verdict.state, verdict.message);
    if (!failure) return;
    const mistake = mistakeIn(failure, settings.score ?? "");
    if (mistake) refuseScore(mistake);
    else showState("failed", failure.message);
  });
}

function showCheck() {
  if (check) showProgress(check.progress, check.isRunOwed ? "The pictures follow when the check ends, or when you stop it." : "");
}

/** @type {typeof showState} */
function endCheck(state, message) {
  const isRunOwed = check?.isRunOwed;
  check = undefined;
  stop();
  if (isRunOwed) run();
  else showState(state, message);
}

function startCheck() {
  if (check) return;
  check = { progress: { step: "Starting the check", share: 0 }, isRunOwed: isBusy() };
  beginReport();
  showState("busy", "", "Stop the check");
  showCheck();
  ask({ kind: "survey" }, ({ progress, line, verdict, failure }) => {
    if (check && progress) check.progress = progress;
    showCheck();
    if (line !== undefined) addLine(line);
    if (verdict) {
      finishReport(verdict.message);
      endCheck(verdict.state, verdict.message);
    }
    if (failure) {
      cutReportShort(failure.message);
      endCheck("failed", failure.message);
    }
  });
}

function stopWork() {
  if (check) {
    cutReportShort("You stopped it.");
    return endCheck("stopped", "The check is stopped.");
  }
  stop();
  showState("stopped", "Stopped.");
}

setUpBar({ onStop: stopWork, onAgain: run });
setUpForm(run);
setUpMatrix();
setUpReport();
element("survey").addEventListener("click", startCheck);
run();
