// Opens Dawn's device, and makes and compares arrays.

import assert from "node:assert/strict";
import { after } from "node:test";
import { create, globals } from "webgpu";
import { AttentionError, createEngine } from "wgpu-attention";

/** @import * as Api from "wgpu-attention" */

// They stay out of `globalThis`, which shows that the package needs none of them.
export const USAGE = /** @type {{ GPUBufferUsage: typeof GPUBufferUsage }} */ (globals).GPUBufferUsage;
const gpu = create([]);
/** @type {GPUDevice[]} */
const devices = [];
/** @type {string[]} */
const uncaptured = [];

after(() => {
  devices.forEach((device) => device.destroy());
  assert.deepEqual(uncaptured, []);
});

/**
 * An error that reaches the device's own handler fails the tests.
 * @param {Api.EngineOptions} [options]
 * @param {GPUFeatureName[]} [requiredFeatures]
 */
export async function openEngine(options, requiredFeatures = ["subgroups"]) {
  const adapter = await gpu.requestAdapter();
  assert.ok(adapter, "Dawn found no adapter");
  const device = await adapter.requestDevice({ requiredFeatures });
  devices.push(device);
  device.addEventListener("uncapturederror", (event) => uncaptured.push(event.error.message));
  return createEngine(device, options);
}

/**
 * @param {number[]} shape
 * @param {number} seed
 */
export function noise(shape, seed) {
  const length = shape.reduce((product, own) => product * own);
  return { shape, data: Float32Array.from({ length }, (_, index) => Math.sin(seed * 1e3 + index * index * 0.37)) };
}

/**
 * The rule of case files.
 * @param {ArrayLike<number>} found
 * @param {ArrayLike<number>} expected
 */
export function assertNear(found, expected, tolerance = 5e-5, name = "output") {
  assert.equal(found.length, expected.length, `the length of ${name}`);
  let [error, largest] = [0, 1];
  for (let index = 0; index < found.length; index++) {
    error = Math.max(error, Math.abs(found[index] - expected[index]));
    largest = Math.max(largest, Math.abs(expected[index]));
  }
  assert.ok(error <= tolerance * largest, `${name} has an error of ${error}, with ${tolerance * largest} allowed`);
}

/**
 * @template T
 * @param {Api.Engine} engine
 * @param {(encoder: GPUCommandEncoder) => T} record
 */
export function submit({ device }, record) {
  const encoder = device.createCommandEncoder();
  const result = record(encoder);
  device.queue.submit([encoder.finish()]);
  return result;
}

/**
 * @param {() => unknown} work
 * @param {Api.ErrorKind} kind
 * @param {string | undefined} argument
 * @param {RegExp} message
 */
export function assertRefused(work, kind, argument, message = /./) {
  return assert.rejects(async () => work(), (error) => {
    assert.ok(error instanceof AttentionError, String(error));
    assert.deepEqual([error.kind, error.argument], [kind, argument], error.message);
    assert.match(error.message, message);
    return true;
  });
}
