// Hands a call to the WebAssembly, and its work to the device.

import { Cache, Call } from "../wasm/js_core.js";
import { check, checkGpuObject, count, counts, isRecord } from "./arguments.js";
import { fileOf, isHostArray, storedArray } from "./arrays.js";
import { acceptance } from "./device.js";
import { mismatch } from "./errors.js";
import { coreOf } from "./lifetime.js";
import { viewOf } from "./tensors.js";

/** @import * as Api from "./api.js" */
/** @import { Connection } from "./lifetime.js" */
/** @import { Work } from "../wasm/js_core.js" */

/**
 * The WebAssembly takes `call` over.
 * @typedef {{ call: Call, buffers: [string, GPUBuffer][] }} Given
 */

/** @param {Record<string, unknown>} named */
export function present(named) {
  return Object.entries(named).filter(([, value]) => value !== undefined);
}

/**
 * With no description there is nothing to read arrays of the host.
 * @param {Connection} connection
 * @param {((seed: unknown) => string) | undefined} description
 * @param {unknown} tensors
 * @returns {Given}
 */
export function given(connection, description, tensors) {
  check(isRecord(tensors), "tensors", "an object", tensors);
  const { seed, cache, layer, counts: rows, ...named } = tensors;
  const views = [];
  const arrays = [];
  for (const [name, value] of present(named)) {
    if (!isHostArray(value)) views.push(viewOf(name, value));
    else if (description) arrays.push(storedArray(name, value));
    else throw mismatch("presence", name, "a tensor on the device", "an array of the host");
  }
  if (cache === undefined && (layer ?? rows) !== undefined) {
    throw mismatch("presence", "cache", "one, for a layer or counts", "none");
  }
  const core = cache === undefined ? undefined : coreOf(cache, Cache, "cache", connection);
  const [number, appended] = [count(layer ?? 0, "layer"), rows === undefined ? undefined : counts(rows, "counts")];
  const call = new Call(description?.(seed) ?? "", views, fileOf(arrays));
  if (core) call.cached(core, number, appended);
  return { call, buffers: views.flatMap(({ name, buffer }) => (buffer ? [[name, buffer]] : [])) };
}

/**
 * @param {Connection} connection
 * @param {GPUCommandEncoder} encoder
 * @param {() => { work: Work, buffers: Given["buffers"] }} record
 * @returns {Api.Encoded}
 */
export function encoded(connection, encoder, record) {
  checkGpuObject(encoder, "encoder", "GPUCommandEncoder");
  const { work, buffers } = record();
  work.encode(encoder);
  /** @type {Promise<void> | undefined} */
  let accepted;
  return {
    get accepted() {
      return (accepted ??= acceptance(connection, buffers));
    },
  };
}

/**
 * Gives `start` a promise that rejects when the signal aborts.
 * @param {AbortSignal | undefined} signal
 * @param {(stop: Promise<unknown>) => Promise<unknown>} start
 */
export async function untilAborted(signal, start) {
  let [end, abort] = [() => {}, () => {}];
  const stop = new Promise((resolve, reject) => {
    [end, abort] = [() => resolve(undefined), () => reject(signal?.reason)];
  });
  signal?.addEventListener("abort", abort);
  if (signal?.aborted) abort();
  try {
    await start(stop);
  } finally {
    signal?.removeEventListener("abort", abort);
    // The WebAssembly keeps its listeners until the promise settles.
    end();
  }
}

/** @param {Api.RunOptions} options */
export function checkRunOptions({ signal, onProgress }) {
  check(signal === undefined || signal instanceof AbortSignal, "signal", "an AbortSignal", signal);
  check(onProgress === undefined || typeof onProgress === "function", "onProgress", "a function", onProgress);
  signal?.throwIfAborted();
}

/**
 * @param {Connection} connection
 * @param {{ work: Work, buffers: Given["buffers"] }} recorded
 * @param {Api.RunOptions} options
 */
export async function submitted(connection, { work, buffers }, { signal, onProgress = () => {} }) {
  try {
    await untilAborted(signal, (stop) => work.submit(connection.core, stop, onProgress));
  } catch (error) {
    // The device's own complaint does not say which argument it is about.
    if (!signal?.aborted) await acceptance(connection, buffers);
    throw error;
  }
}
