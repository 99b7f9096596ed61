// Plans of both passes.

import * as core from "../wasm/js_core.js";
import { flag, withOnly } from "./arguments.js";
import { checkRunOptions, encoded, given, submitted } from "./call.js";
import { connectionOf, coreOf, Held } from "./lifetime.js";

/** @import * as Api from "./api.js" */
/** @import { Connection } from "./lifetime.js" */

/** @implements {Api.Saved} */
class Saved extends Held {}

/** @implements {Api.Plan} */
export class Plan extends Held {
  #description;

  /**
   * @param {Connection} connection
   * @param {core.Plan} plan
   * @param {(seed: unknown) => string} description
   */
  constructor(connection, plan, description) {
    super(connection, plan);
    this.#description = description;
  }

  get #core() {
    return coreOf(this, core.Plan, "plan", connectionOf(this));
  }

  get tiles() {
    return this.#core.tiles();
  }

  /** @type {Api.Plan["encode"]} */
  encode(encoder, tensors) {
    /** @type {Api.Forward} */
    const forward = {};
    const result = encoded(connectionOf(this), encoder, () => this.#record(tensors, forward));
    return Object.assign(result, forward);
  }

  /** @type {Api.Plan["run"]} */
  async run(tensors, options = {}) {
    checkRunOptions(withOnly(options, "options", ["signal", "onProgress"]));
    /** @type {Api.Forward} */
    const forward = {};
    await submitted(connectionOf(this), this.#record(tensors, forward), options);
    return forward;
  }

  /**
   * @param {Api.Tensors} tensors
   * @param {{ saved?: Api.Saved }} forward gets what the call saves
   */
  #record(tensors, forward) {
    const [plan, connection] = [this.#core, connectionOf(this)];
    const { call, buffers } = given(connection, this.#description, tensors);
    const work = plan.record(connection.core, call);
    const saved = work.saved();
    if (saved) forward.saved = new Saved(connection, saved);
    return { work, buffers };
  }
}

/** @implements {Api.BackwardPlan} */
export class BackwardPlan extends Held {
  /** @type {Api.BackwardPlan["encode"]} */
  encode(encoder, saved, gradients, options = {}) {
    withOnly(options, "options", ["accumulate"]);
    return encoded(connectionOf(this), encoder, () => this.#record(saved, gradients, options));
  }

  /** @type {Api.BackwardPlan["run"]} */
  async run(saved, gradients, options = {}) {
    checkRunOptions(withOnly(options, "options", ["accumulate", "signal", "onProgress"]));
    await submitted(connectionOf(this), this.#record(saved, gradients, options), options);
  }

  /**
   * @param {Api.Saved} saved
   * @param {Api.Gradients} gradients
   * @param {Api.BackwardOptions} options
   */
  #record(saved, gradients, { accumulate }) {
    const connection = connectionOf(this);
    const plan = coreOf(this, core.BackwardPlan, "plan", connection);
    const [forward, adds] = [coreOf(saved, core.Saved, "saved", connection), flag(accumulate, "accumulate")];
    const { call, buffers } = given(connection, undefined, gradients);
    return { work: plan.record(connection.core, forward, call, adds), buffers };
  }
}
