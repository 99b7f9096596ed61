// A plot of coloured cells that a pointer or the arrow keys can point at.

import { PIXELS } from "./colours.js";
import { make, percent } from "./dom.js";
import { indexTicks, Plot } from "./plot.js";

/** @typedef {{ row: number, column: number }} Cell */
/** @typedef {{ top: number, left: number, height: number, width: number }} Region */

/** @type {Record<string, number[] | undefined>} */
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** @param {number} number @param {number} least @param {number} most */
export const clamp = (number, least, most) => Math.min(most, Math.max(least, number));

export class Heatmap extends Plot {
  /** @type {Region | undefined} */
  region;
  /** The rows, and the columns, that one dot stands for. */
  dotSide = 1;
  /** @type {(cell: Cell, event: PointerEvent) => void} */
  onPoint = () => {};
  /** @type {(rows: number, columns: number) => void} */
  onArrow = () => {};
  #outline = make("div", { className: "outline", hidden: true });

  /**
   * @param {string} id
   * @param {string} across
   * @param {string} down
   */
  constructor(id, across, down) {
    super(id, across, down);
    this.area.append(this.#outline);
    this.area.tabIndex = 0;
    this.area.classList.add("cells");
    /** @param {PointerEvent} event */
    const point = (event) => {
      if (!this.region) return;
      if (event.type === "pointerdown") this.area.setPointerCapture(event.pointerId);
      const { top, left, height, width } = this.region;
      const box = this.canvas.getBoundingClientRect();
      const row = top + clamp(Math.floor((height * (event.clientY - box.top)) / box.height), 0, height - 1);
      const column = left + clamp(Math.floor((width * (event.clientX - box.left)) / box.width), 0, width - 1);
      this.onPoint({ row, column }, event);
    };
    this.area.addEventListener("pointerdown", point);
    this.area.addEventListener("pointermove", point);
    this.area.addEventListener("keydown", (event) => {
      const [move, stride] = [ARROWS[event.key], event.shiftKey ? 16 : 1];
      if (!move || !this.region) return;
      event.preventDefault();
      this.onArrow(stride * move[0], stride * move[1]);
    });
  }

  /**
   * @param {Region} region whose corner and sides are multiples of `dotSide`
   * @param {number} dotSide
   * @param {(row: number, column: number) => number} shadeOf by a dot's row and column
   */
  draw(region, dotSide, shadeOf) {
    [this.region, this.dotSide] = [region, dotSide];
    const [top, left] = [region.top / dotSide, region.left / dotSide];
    const image = new ImageData(region.width / dotSide, region.height / dotSide);
    const { width, height } = image;
    const pixels = new Uint32Array(image.data.buffer);
    for (let row = 0; row < height; row++) {
      for (let column = 0; column < width; column++) pixels[row * width + column] = PIXELS[shadeOf(top + row, left + column)];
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
