// A plot of coloured cells that a pointer or the arrow keys can point at.

import { clamp } from "../numbers.js";
import { paint } from "./colours.js";
import { make, percent } from "./dom.js";
import { indexTicks, Plot } from "./plot.js";

/** @typedef {{ row: number, column: number }} Cell */
/** @typedef {{ top: number, left: number, height: number, width: number }} Region */

/** @type {Record<string, number[] | undefined>} */
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export class Heatmap extends Plot {
  /** @type {Region | undefined} */
  region;
  /** The rows, and the columns, that one dot stands for. */
  dotSide = 1;
  /** @type {(cell: Cell, gesture: "hover" | "press" | "drag") => void} */
  onPoint = () => {};
  /** @type {(rows: number, columns: number) => void} */
  onArrow = () => {};
  #outline = make("div", { className: "outline", hidden: true });

  /**
   * @param {string} id
   * @param {string} across
   * @param {string} down
   * @param {{ takesSwipes?: boolean }} options whether a finger drags the plot, and does not scroll the page
   */
  constructor(id, across, down, { takesSwipes = false } = {}) {
    super(id, across, down);
    this.area.append(this.#outline);
    // With this role, a screen reader passes the arrow keys on.
    Object.assign(this.area, { tabIndex: 0, role: "application", ariaDescription: "The arrow keys move, and Shift moves farther." });
    this.area.classList.add("cells");
    this.area.classList.toggle("takes-swipes", takesSwipes);
    /** @param {PointerEvent} event */
    const mayScroll = ({ pointerType }) => pointerType !== "mouse" && !takesSwipes;
    this.area.addEventListener("pointerdown", (event) => {
      if (mayScroll(event) || event.button !== 0) return;
      this.area.setPointerCapture(event.pointerId);
      this.#point(event, "press");
    });
    this.area.addEventListener("pointermove", (event) => {
      if (!mayScroll(event)) this.#point(event, this.area.hasPointerCapture(event.pointerId) ? "drag" : "hover");
    });
    // A touch that scrolls is cancelled, so only a tap ends here.
    this.area.addEventListener("pointerup", (event) => {
      if (mayScroll(event)) this.#point(event, "press");
    });
    this.area.addEventListener("keydown", (event) => {
      const [move, stride] = [ARROWS[event.key], event.shiftKey ? 16 : 1];
      if (!move || !this.region || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      this.onArrow(stride * move[0], stride * move[1]);
    });
  }

  /** @param {PointerEvent} event @param {Parameters<Heatmap["onPoint"]>[1]} gesture */
  #point({ clientX, clientY, isPrimary }, gesture) {
    if (!this.region || !isPrimary) return;
    const { top, left, height, width } = this.region;
    const box = this.canvas.getBoundingClientRect();
    const row = top + clamp(Math.floor((height * (clientY - box.top)) / box.height), 0, height - 1);
    const column = left + clamp(Math.floor((width * (clientX - box.left)) / box.width), 0, width - 1);
    this.onPoint({ row, column }, gesture);
  }

  /**
   * @param {Region} region whose corner and sides are multiples of `dotSide`
   * @param {number} dotSide
   * @param {import("../worker/picture.js").Level} level
   * @param {number} dotsInRow of the whole level
   */
  draw(region, dotSide, { shades, fill }, dotsInRow) {
    [this.region, this.dotSide] = [region, dotSide];
    const [top, left] = [region.top / dotSide, region.left / dotSide];
    const image = new ImageData(region.width / dotSide, region.height / dotSide);
    const { width, height } = image;
    for (let row = 0; row < height; row++) {
      for (let column = 0; column < width; column++) {
        const dot = (top + row) * dotsInRow + left + column;
        paint(image, row * width + column, shades[dot], fill?.[dot]);
      }
    }
    Object.assign(this.canvas, { width, height });
    this.pen.putImageData(image, 0, 0);
    this.showTicks(indexTicks(region.left, region.width), indexTicks(region.top, region.height));
  }

  /** @param {Region} [part] what to draw a line around, if it is in view */
  outline(part) {
    this.#outline.hidden = true;
    if (!part || !this.region) return;
    const { top, left, height, width } = this.region;
    const [down, across] = [(part.top - top) / height, (part.left - left) / width];
    this.#outline.hidden = Math.min(down, across) < 0 || Math.max(down, across) >= 1;
    const size = { height: percent(part.height / height), width: percent(part.width / width) };
    Object.assign(this.#outline.style, { top: percent(down), left: percent(across), ...size });
  }

  clear() {
    super.clear();
    this.region = undefined;
    this.outline();
  }
}
