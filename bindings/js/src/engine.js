// The engine, from which all else is made.

import * as core from "../wasm/js_core.js";
import { check, checkGpuObject, withOnly, word } from "./arguments.js";
import { attend } from "./attend.js";
import { allocateCache, KvCache, PagedCache } from "./caches.js";
import { checkRunOptions, encoded, given, untilAborted } from "./call.js";
import { describe } from "./description.js";
import { Connection } from "./lifetime.js";
import { loadChecks, loadCore } from "./module.js";
import { BackwardPlan, Plan } from "./plans.js";
import { OwnedTensor, uploaded, viewOf } from "./tensors.js";

/** @import * as Api from "./api.js" */

/** @type {typeof Api.createEngine} */
export async function createEngine(device, options = {}) {
  checkGpuObject(device, "device", "GPUDevice");
  const { tiling = "auto", sliceBudget, wasm } = withOnly(options, "options", ["tiling", "sliceBudget", "wasm"]);
  const isBudget = sliceBudget === undefined || (typeof sliceBudget === "number" && sliceBudget >= 1);
  check(isBudget, "sliceBudget", "a number of at least 1", sliceBudget);
  await loadCore(wasm);
  return new Engine(new Connection(device, new core.Engine(device, word(tiling, "tiling"), sliceBudget)));
}

/** @implements {Api.Engine} */
class Engine {
  #connection;

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
  }

  get device() {
    return this.#connection.device;
  }

  /** @type {Api.Engine["attend"]} */
  attend(description, arrays, options = {}) {
    return attend(this.#connection, description, arrays, options);
  }

  /** @type {Api.Engine["plan"]} */
  async plan(description, tensors, options = {}) {
    const { kernel = "auto" } = withOnly(options, "options", ["kernel"]);
    const [connection, text] = [this.#connection, describe(description)];
    const engine = connection.core.withKernel(word(kernel, "kernel"));
    try {
      return new Plan(connection, await engine.plan(this.#planned(text, tensors)), text);
    } finally {
      engine.free();
    }
  }

  /** @type {Api.Engine["planBackward"]} */
  async planBackward(description, tensors) {
    const connection = this.#connection;
    return new BackwardPlan(connection, await connection.core.planBackward(this.#planned(describe(description), tensors)));
  }

  /** @type {Api.Engine["select"]} */
  select(encoder, description, tensors, by) {
    const connection = this.#connection;
    return encoded(connection, encoder, () => {
      // Choosing reads no values and no seed, but a call must have them.
      const values = tensors?.cache ? {} : { v: tensors?.k };
      const kind = word(by, "by");
      const { call, buffers } = given(connection, describe(description), { seed: 0, ...values, ...tensors });
      return { work: connection.core.select(call, kind), buffers };
    });
  }

  /** @type {Api.Engine["createKvCache"]} */
  async createKvCache(shape) {
    return new KvCache(this.#connection, await allocateCache(this.#connection, shape, false));
  }

  /** @type {Api.Engine["createPagedCache"]} */
  async createPagedCache(shape) {
    return new PagedCache(this.#connection, await allocateCache(this.#connection, shape, true));
  }

  /** @type {Api.Engine["allocate"]} */
  allocate(layout) {
    return new OwnedTensor(this.#connection.core, "layout", layout);
  }

  /** @type {Api.Engine["upload"]} */
  upload(array) {
    return uploaded(this.#connection, "array", array);
  }

  /** @type {Api.Engine["download"]} */
  async download(tensor) {
    const view = viewOf("tensor", tensor);
    return this.#connection.core.download(view, !view.type.includes("f"));
  }

  /** @type {Api.Engine["check"]} */
  async check(options = {}) {
    const { signal, onVerdict = () => {}, wasm } = withOnly(options, "options", ["signal", "onVerdict", "wasm"]);
    check(typeof onVerdict === "function", "onVerdict", "a function", onVerdict);
    checkRunOptions({ signal });
    /** @type {Api.Verdict[]} */
    const verdicts = [];
    /** @type {(kernel: string, problem: string, error?: number, fault?: string) => void} */
    const report = (kernel, problem, error, fault) => {
      verdicts.push({ kernel, problem, error, fault });
      onVerdict({ kernel, problem, error, fault });
    };
    const checks = await loadChecks(wasm);
    await untilAborted(signal, (stop) => checks.check(this.device, stop, report));
    // On a lost device every kernel fails, which is no verdict on them.
    await this.#connection.core.settle();
    return verdicts;
  }

  /** @type {Api.Engine["peakFlops"]} */
  async peakFlops(options = {}) {
    const checks = await loadChecks(withOnly(options, "options", ["wasm"]).wasm);
    return checks.peakFlops(this.device);
  }

  destroy() {
    this.#connection.destroy();
  }

  [Symbol.dispose]() {
    this.destroy();
  }

  /**
   * Dropout needs no seed until a call runs.
   * @param {(seed: unknown) => string} description
   * @param {unknown} tensors
   */
  #planned(description, tensors) {
    return given(this.#connection, (seed) => description(seed ?? 0), tensors).call;
  }
}
