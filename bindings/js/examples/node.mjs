// Attention on Node's WebGPU, with the application's own buffers and encoder.
// It needs `npm install webgpu`, and fails unless its result matches the reference.

import { create, globals } from "webgpu";
import { createEngine, reference } from "wgpu-attention";

// A page has these already. Dawn stops working if its object is not kept.
Object.assign(globalThis, globals);
Object.defineProperty(globalThis, "navigator", { value: { gpu: create([]) } });
const adapter = await navigator.gpu.requestAdapter();
if (!adapter) throw new Error("Dawn found no adapter. With no GPU, it needs the lavapipe of Mesa 26.");
const device = await adapter.requestDevice();
const engine = await createEngine(device);

const description = /** @type {const} */ ({
  causal: true,
  position: { type: "alibi" },
  pattern: [{ type: "window", left: 64, right: 0 }, { type: "global", tokens: [0] }],
});
// Batch items, heads, tokens and the size of a head.
const shape = [1, 4, 256, 32];
const count = 4 * 256 * 32;
const [q, k, v] = [1, 2, 3].map(() => ({ shape, data: Float32Array.from({ length: count }, () => 2 * Math.random() - 1) }));

/** @param {Float32Array} data */
function onDevice(data) {
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST | GPUBufferUsage.COPY_SRC;
  const buffer = device.createBuffer({ size: data.byteLength, usage });
  device.queue.writeBuffer(buffer, 0, data);
  return { buffer, shape };
}

const tensors = { q: onDevice(q.data), k: onDevice(k.data), v: onDevice(v.data), output: engine.allocate({ shape }) };
const plan = await engine.plan(description, tensors);
const encoder = device.createCommandEncoder();
plan.encode(encoder, tensors);
device.queue.submit([encoder.finish()]);

const output = await engine.download(tensors.output);
const expected = await reference(description, { q, k, v });
const error = expected.reduce((most, value, index) => Math.max(most, Math.abs(value - output[index])), 0);
console.log(`The largest error on ${adapter.info.device} is ${error.toExponential(1)}.`);
engine.destroy();
device.destroy();
// Dawn keeps Node running, so the program ends itself.
process.exit(error < 5e-5 ? 0 : 1);
