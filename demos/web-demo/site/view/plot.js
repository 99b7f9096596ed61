// A canvas between two labelled axes, with a line of text under it.

import { whole } from "../numbers.js";
import { element, make, percent } from "./dom.js";

/** @typedef {{ place: number, label: string }} Tick `place` runs from 0, at the left or the top, to 1. */

/**
 * Marks at round numbers, each in the middle of its row or column.
 * @param {number} first
 * @param {number} count a power of two
 * @returns {Tick[]}
 */
export function indexTicks(first, count) {
  const step = Math.max(1, count / 4);
  const indices = Array.from({ length: count / step }, (_, n) => (Math.ceil(first / step) + n) * step);
  // The end is marked too, where that crowds no other mark.
  if (first % step === 0) indices.push(first + count - 1);
  return indices.map((index) => ({ place: (index - first + 0.5) / count, label: whole(index) }));
}

export class Plot {
  canvas = make("canvas");
  /** The option keeps the canvas on the CPU, so that drawing never waits behind the GPU's work. */
  pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d", { willReadFrequently: true }));
  /** The canvas, and whatever lies on it. */
  area = make("div", { className: "area" }, this.canvas);
  readout = make("p", { className: "readout", ariaLive: "polite" });
  #across = make("div", { className: "ticks across", ariaHidden: "true" });
  #down = make("div", { className: "ticks down", ariaHidden: "true" });

  /**
   * @param {string} id which, with `-title`, is also that of its heading
   * @param {string} across the name of the horizontal axis
   * @param {string} down the name of the vertical one
   */
  constructor(id, across, down) {
    const names = [make("span", { className: "name across" }, across), make("span", { className: "name down" }, down)];
    element(id).append(this.area, this.#across, this.#down, ...names, this.readout);
    this.area.role = "img";
    this.area.setAttribute("aria-labelledby", `${id}-title`);
  }

  /**
   * @param {Tick[]} across
   * @param {Tick[]} down
   */
  showTicks(across, down) {
    /** @param {Tick[]} ticks @param {"left" | "top"} side */
    const marks = (ticks, side) =>
      ticks.map(({ place, label }) => {
        const mark = make("span", {}, label);
        mark.style[side] = percent(place);
        return mark;
      });
    this.#across.replaceChildren(...marks(across, "left"));
    this.#down.replaceChildren(...marks(down, "top"));
  }

  clear() {
    this.pen.clearRect(0, 0, this.canvas.width, this.canvas.height);
    this.showTicks([], []);
    this.readout.textContent = "";
  }
}
