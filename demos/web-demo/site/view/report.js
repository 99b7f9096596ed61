// The report of a check of the GPU. A new one is written below it, and replaces it only at the end.

import { element } from "./dom.js";
import { keepTexts, keptTexts } from "./kept.js";

const UNFINISHED = "The check did not finish.";

const [report, newReport, note] = ["report", "new-report", "report-note"].map((id) => element(id));
const [checkButton, copyButton] = ["survey", "copy"].map((id) => element(id));
const checkLabel = checkButton.textContent;

/** @param {string} text */
function showReport(text) {
  report.textContent = text;
  report.hidden = copyButton.hidden = !text;
}

/** @param {boolean} isRunning */
function showRunning(isRunning) {
  checkButton.textContent = isRunning ? "The check is running…" : checkLabel;
  checkButton.ariaDisabled = String(isRunning);
}

function adoptNewReport() {
  showReport(newReport.textContent);
  keepTexts("report", [newReport.textContent]);
  newReport.hidden = true;
}

/** @param {string} [verdict] goes before the word on the copying */
async function copyReport(verdict = "") {
  try {
    await navigator.clipboard.writeText(report.textContent);
    note.textContent = `${verdict} The report is on your clipboard.`;
  } catch {
    // Some browsers allow it only just after a click.
    note.textContent = `${verdict} The browser did not allow copying. Press “Copy the report”, or select its text.`;
  }
}

export function setUpReport() {
  showReport(keptTexts("report")[0] ?? "");
  copyButton.addEventListener("click", () => copyReport());
}

export function beginReport() {
  showRunning(true);
  [newReport.textContent, newReport.hidden] = ["", true];
  note.textContent = `The bar at the top shows how far it is.${report.hidden ? "" : " The last report stays until there is a new one."}`;
}

/** @param {string} line */
export function addLine(line) {
  newReport.append(`${line}\n`);
  newReport.hidden = false;
}

/** @param {string} verdict */
export function finishReport(verdict) {
  showRunning(false);
  adoptNewReport();
  return copyReport(verdict);
}

/**
 * A part of a report replaces only a shorter part.
 * @param {string} reason why the report is not whole
 */
export function cutReportShort(reason) {
  showRunning(false);
  addLine(`\n${UNFINISHED} ${reason}`);
  const [oldLines, newLines] = [report, newReport].map(({ textContent }) => textContent.split("\n").length);
  const isBetter = report.hidden || (report.textContent.includes(UNFINISHED) && newLines > oldLines);
  if (isBetter) adoptNewReport();
  note.textContent = `${UNFINISHED} ${reason}${isBetter ? "" : " The earlier report stays, and the new lines are below it."}`;
}
