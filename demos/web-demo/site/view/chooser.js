// A list of patterns or of schemes, with the sentence and the parameters of the chosen one.

import { element, make, whole } from "./dom.js";

/** @typedef {import("../choices/settings.js").Parameter} Parameter */

/** @param {Parameter} parameter */
function allowed({ least, most, step }) {
  const kind = { any: "a number", 1: "a whole number", 2: "an even number" }[step];
  return `${kind} from ${least} to ${whole(most)}`;
}

export class Chooser {
  #list;
  #choices;
  /** Each choice keeps its fields, and so its values, while another is shown. */
  #fields;

  /**
   * @param {string} id
   * @param {Record<string, import("../choices/settings.js").Choice>} choices
   * @param {string} initial
   */
  constructor(id, choices, initial) {
    this.#list = element(id, HTMLSelectElement);
    this.#choices = choices;
    this.#list.append(...Object.entries(choices).map(([key, { name }]) => new Option(name, key, key === initial, key === initial)));
    this.#fields = new Map(
      Object.entries(choices).map(([key, { parameters }]) => [
        key,
        Object.entries(parameters).map(([name, parameter]) => {
          const { initial, least, most, step } = parameter;
          const input = make("input", { id: `${id}-${name}`, type: "number", required: true, title: `Takes ${allowed(parameter)}` });
          [input.min, input.max, input.step, input.value] = [least, most, step, initial].map(String);
          return { name, parameter, input, label: make("label", {}, parameter.label, input) };
        }),
      ]),
    );
    const show = () => {
      element(`${id}-sentence`).textContent = this.choice.sentence;
      element(`${id}-parameters`).replaceChildren(...this.#shown.map(({ label }) => label));
    };
    this.#list.addEventListener("input", show);
    show();
  }

  get #shown() {
    return this.#fields.get(this.#list.value) ?? [];
  }

  get choice() {
    return this.#choices[this.#list.value];
  }

  /** @returns {import("../choices/settings.js").Chosen} */
  get chosen() {
    const values = this.#shown.map(({ name, input }) => [name, input.valueAsNumber]);
    return { key: this.#list.value, values: Object.fromEntries(values) };
  }

  /** The choice and its values, in words. */
  get summary() {
    const values = this.#shown.map(({ parameter, input }) => `${parameter.label.toLowerCase()}: ${input.valueAsNumber}`);
    return this.choice.name + (values.length ? ` (${values.join("; ")})` : "");
  }

  /** What is wrong with the first parameter that is wrong. */
  get complaint() {
    const wrong = this.#shown.find(({ input }) => !input.validity.valid)?.parameter;
    return wrong && `“${wrong.label}” must be ${allowed(wrong)}.`;
  }
}
