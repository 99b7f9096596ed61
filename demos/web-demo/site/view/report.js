// The report of a survey, and the copying of it.

import { element } from "./dom.js";

const [report, note, button] = ["report", "report-note", "copy"].map((id) => element(id));

export function beginReport() {
  report.textContent = "";
  note.textContent = "The check is running. The bar at the top shows how far it is.";
  [report.hidden, button.hidden] = [true, true];
}

/** @param {string} line */
export function addLine(line) {
  report.append(`${line}\n`);
  report.hidden = false;
}

/** @param {string} reason why the report is not whole */
export function cutReportShort(reason) {
  addLine(`\nThe check did not finish. ${reason}`);
  note.textContent = "The check did not finish.";
  button.hidden = false;
}

export async function copyReport() {
  button.hidden = false;
  try {
    await navigator.clipboard.writeText(report.textContent);
    note.textContent = "The report is on your clipboard.";
  } catch {
    // Some browsers allow it only just after a click.
    note.textContent = "The browser did not allow copying. Press “Copy the report”, or select its text.";
  }
}
