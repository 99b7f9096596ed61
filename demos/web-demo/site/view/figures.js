// The numbers under the pictures, each with what it is compared with.

import { rounded, whole } from "../numbers.js";
import { element } from "./dom.js";

/**
 * @param {string} id
 * @param {string | undefined} text
 */
function show(id, text) {
  element(id).textContent = text ?? "–";
}

/** @param {import("../worker/picture.js").Picture} [picture] none clears the figure */
export function showDensity(picture) {
  const visible = picture?.keysSeen.reduce((sum, keys) => sum + keys) ?? 0;
  const all = (picture?.tokens ?? 0) ** 2;
  show("density", picture && `${rounded((100 * visible) / all)}%`);
  show("pair-counts", picture ? `: ${whole(visible)} of ${whole(all)}` : "");
}

/** @param {import("../worker/run.js").Figures} figures */
export function showFigures({ comparison, milliseconds, denseMilliseconds }) {
  show("time", milliseconds ? `${rounded(milliseconds)} ms` : undefined);
  show("dense-time", denseMilliseconds ? `${rounded(denseMilliseconds)} ms` : undefined);
  show("speed-up", milliseconds && denseMilliseconds ? `${rounded(denseMilliseconds / milliseconds)}×` : undefined);
  show("error", comparison?.error.toExponential(1));
  const other = comparison?.rows
    ? `the same formula in 64-bit floats on the CPU, for ${comparison.rows} of the queries`
    : "a second kernel on the same adapter, since the CPU cannot run your WGSL";
  const verdict = comparison && `The output against ${other}. Up to ${comparison.allowed.toExponential(1)} is allowed.`;
  show("error-note", verdict ?? "The output against the same result, computed in another way.");
}
