// A list of patterns or of schemes, with the sentence and the parameters of the chosen one.

import { allowedValues } from "../choices/settings.js";
import { element, make } from "./dom.js";

export class Chooser {
  #list;
  #choices;
  /** Each choice keeps its fields, and so its values, while another is shown. */
  #fields;

  /**
   * @param {string} id
   * @param {Record<string, import("../choices/settings.js").Choice>} choices
   */
  constructor(id, choices) {
    this.#list = element(id, HTMLSelectElement);
    this.#choices = choices;
    this.#list.append(...Object.entries(choices).map(([key, { name }]) => new Option(name, key)));
    this.#fields = new Map(
      Object.entries(choices).map(([key, { parameters }]) => [
        key,
        Object.entries(parameters).map(([name, parameter]) => {
          const { initial, least, most, step } = parameter;
          const input = make("input", { id: `${id}-${name}`, type: "number", required: true, title: `Takes ${allowedValues(parameter)}` });
          [input.min, input.max, input.step, input.value] = [least, most, step, initial].map(String);
          return { name, parameter, input, label: make("label", {}, parameter.label, input) };
        }),
      ]),
    );
    this.#list.addEventListener("input", () => this.#show());
  }

  #show() {
    element(`${this.#list.id}-sentence`).textContent = this.choice.sentence;
    element(`${this.#list.id}-parameters`).replaceChildren(...this.#shown.map(({ label }) => label));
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

  set chosen({ key, values }) {
    this.#list.value = key;
    for (const { name, input } of this.#shown) input.value = String(values[name]);
    this.#show();
  }

  /** The choice and its values, in words. */
  get summary() {
    const values = this.#shown.map(({ parameter, input }) => `${parameter.label.toLowerCase()}: ${input.valueAsNumber}`);
    return this.choice.name + (values.length ? ` (${values.join("; ")})` : "");
  }

  /** What is wrong with the first parameter that is wrong. */
  get complaint() {
    const wrong = this.#shown.find(({ input }) => !input.validity.valid)?.parameter;
    return wrong && `“${wrong.label}” must be ${allowedValues(wrong)}.`;
  }
}
