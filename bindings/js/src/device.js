// Asks the device what it thinks of some work, and keeps its answer from the page's handlers.

import { AttentionError, mismatch } from "./errors.js";

const COMPUTE_STAGE = 4;

/**
 * The scopes are closed before the page runs again.
 * @template T
 * @param {GPUDevice} device
 * @param {() => T} work
 * @returns {Promise<T>}
 */
export async function scoped(device, work) {
  device.pushErrorScope("validation");
  device.pushErrorScope("out-of-memory");
  const outcome = new Promise((resolve) => resolve(work()));
  const [result, ...errors] = await Promise.all([outcome, device.popErrorScope(), device.popErrorScope()]);
  const error = errors.find(Boolean);
  if (error) throw new AttentionError("device", `the device failed: ${error.message}`);
  return result;
}

/**
 * Nothing in a buffer shows that it has been destroyed. Only a submission that uses it does.
 * @param {GPUDevice} device
 * @param {GPUBuffer} buffer
 */
function submitUse(device, buffer) {
  const layout = device.createBindGroupLayout({
    entries: [{ binding: 0, visibility: COMPUTE_STAGE, buffer: { type: "read-only-storage" } }],
  });
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setBindGroup(0, device.createBindGroup({ layout, entries: [{ binding: 0, resource: { buffer, size: 4 } }] }));
  pass.end();
  device.queue.submit([encoder.finish()]);
}

/**
 * Rejects if the device is lost, or with the name of a buffer that it refuses.
 * @param {import("./lifetime.js").Connection} connection
 * @param {[string, GPUBuffer][]} buffers
 */
export async function acceptance({ core, device }, buffers) {
  /** @param {[string, GPUBuffer]} named */
  const probe = ([name, buffer]) =>
    scoped(device, () => submitUse(device, buffer)).catch(({ message }) => {
      throw mismatch("buffer", name, "an unmapped buffer of this device that has not been destroyed", `that ${message}`);
    });
  await Promise.all([...buffers.filter(([, { size }]) => size >= 4).map(probe), core.settle()]);
}
