// Ties the package's objects to their engine, and refuses those that have been destroyed.

import { check } from "./arguments.js";
import { AttentionError, mismatch } from "./errors.js";

/** @import { Engine } from "../wasm/js_core.js" */

/** @type {WeakMap<GPUDevice, { info?: GPUDeviceLostInfo }>} */
const losses = new WeakMap();

/** @param {GPUDevice} device */
function lossOf(device) {
  /** @type {{ info?: GPUDeviceLostInfo }} */
  const loss = losses.get(device) ?? {};
  if (!losses.has(device)) device.lost.then((info) => (loss.info = info));
  losses.set(device, loss);
  return loss;
}

/** What the objects of one engine share. */
export class Connection {
  /** @type {Engine | undefined} */
  #core;
  #loss;
  /** @type {Set<WeakRef<Held>>} */
  #held = new Set();
  #forgotten = new FinalizationRegistry((/** @type {WeakRef<Held>} */ held) => this.#held.delete(held));

  /**
   * @param {GPUDevice} device
   * @param {Engine} core
   */
  constructor(device, core) {
    this.device = device;
    this.#core = core;
    this.#loss = lossOf(device);
  }

  get core() {
    if (!this.#core) throw mismatch("order", "engine", "one that is in use", "one that has been destroyed");
    if (this.#loss.info) throw new AttentionError("device", `the device was lost: ${this.#loss.info.message}`);
    return this.#core;
  }

  /**
   * Returns how to forget it.
   * @param {Held} held
   */
  adopt(held) {
    const reference = new WeakRef(held);
    this.#held.add(reference);
    this.#forgotten.register(held, reference, reference);
    return () => {
      this.#held.delete(reference);
      this.#forgotten.unregister(reference);
    };
  }

  /** @param {{ free(): void }} object */
  release(object) {
    if (this.#core) this.#core.destroying(() => object.free());
    else object.free();
  }

  destroy() {
    for (const held of this.#held) held.deref()?.destroy();
    this.#core?.destroy();
    this.#core?.free();
    this.#core = undefined;
  }
}

/** @typedef {{ connection: Connection, core?: { free(): void }, forget: () => void }} Holding */

/** @type {WeakMap<Held, Holding>} */
const holdings = new WeakMap();

/** An object that holds one of the WebAssembly's. */
export class Held {
  /**
   * @param {Connection} connection
   * @param {{ free(): void }} core
   */
  constructor(connection, core) {
    holdings.set(this, { connection, core, forget: connection.adopt(this) });
  }

  destroy() {
    const holding = holdings.get(this);
    if (!holding?.core) return;
    holding.connection.release(holding.core);
    holding.core = undefined;
    holding.forget();
  }

  [Symbol.dispose]() {
    this.destroy();
  }
}

/** @param {Held} held */
export function connectionOf(held) {
  return /** @type {Holding} */ (holdings.get(held)).connection;
}

/**
 * The WebAssembly's object, if `held` is of that class and of that engine, and can be used.
 * @template {Function} T
 * @param {unknown} held
 * @param {T} type
 * @param {string} argument
 * @param {Connection} connection
 * @returns {T["prototype"]}
 */
export function coreOf(held, type, argument, connection) {
  void connection.core;
  const holding = holdings.get(/** @type {Held} */ (held));
  if (holding && !holding.core) throw mismatch("order", argument, "one that is in use", "one that has been destroyed");
  check(holding?.connection === connection && holding.core instanceof type, argument, "one of this engine's", held);
  return holding.core;
}
