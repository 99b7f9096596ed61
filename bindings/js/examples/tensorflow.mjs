// Passes TensorFlow.js tensors through attention and back, with no copy to the host.
// It needs `npm install webgpu @tensorflow/tfjs-core @tensorflow/tfjs-backend-webgpu`.

import { create, globals } from "webgpu";
import { createEngine } from "wgpu-attention";

// A page has these already, and TensorFlow.js looks for them as it loads.
Object.assign(globalThis, globals);
Object.defineProperty(globalThis, "navigator", { value: { gpu: create([]) } });
const tf = await import("@tensorflow/tfjs-core");
await import("@tensorflow/tfjs-backend-webgpu");
await tf.setBackend("webgpu");
const { device } = /** @type {import("@tensorflow/tfjs-backend-webgpu").WebGPUBackend} */ (tf.backend());
const engine = await createEngine(device);

const shape = [4, 128, 32];
// These are results of its shaders, so they lie on the device.
const [q, k, v] = [1, 2, 3].map((seed) => tf.tanh(tf.randomNormal(shape, 0, 1, "float32", seed)));
const lent = [q, k, v].map((tensor) => tensor.dataToGPU());
const [inQ, inK, inV] = lent.map(({ buffer }) => ({ buffer: /** @type {GPUBuffer} */ (buffer), shape }));
const tensors = { q: inQ, k: inK, v: inV, output: engine.allocate({ shape }) };

const plan = await engine.plan({}, tensors);
const encoder = device.createCommandEncoder();
plan.encode(encoder, tensors);
device.queue.submit([encoder.finish()]);
lent.forEach(({ tensorRef }) => tensorRef.dispose());
const output = tf.tensor({ buffer: tensors.output.buffer, zeroCopy: true }, shape, "float32");

// Only this one number comes to the host.
const expected = tf.matMul(tf.softmax(tf.div(tf.matMul(q, k, false, true), Math.sqrt(32))), v);
const [error] = await tf.max(tf.abs(tf.sub(output, expected))).data();
console.log(`The largest difference from TensorFlow.js is ${error.toExponential(1)}.`);
process.exit(error < 5e-5 ? 0 : 1);
