// Plans on the application's own buffers and encoder, and the short call's options.

import assert from "node:assert/strict";
import { test } from "node:test";
import { reference, visiblePairs } from "wgpu-attention";
import { assertNear, assertRefused, noise, openEngine, submit, USAGE } from "./support.js";
import { readVector } from "./vectors.js";

const engine = await openEngine();
const shape = [1, 2, 24, 8];
const arrays = { q: noise(shape, 1), k: noise(shape, 2), v: noise(shape, 3) };
const inputs = { q: engine.upload(arrays.q), k: engine.upload(arrays.k), v: engine.upload(arrays.v) };
const layouts = { q: { shape }, k: { shape }, v: { shape }, output: { shape } };

test("a plan from layouts takes views of one buffer, at other lengths, and never compiles", async (context) => {
  const plan = await engine.plan({ causal: true }, layouts);
  const compilers = /** @type {const} */ (["createShaderModule", "createComputePipeline"]);
  const compiles = compilers.map((name) => context.mock.method(engine.device, name).mock);
  // A fused projection of 10 tokens, `[tokens, 3 × heads × size]`, and then the output.
  const fused = noise([10, 48], 4);
  const buffer = engine.device.createBuffer({ size: 4096, usage: USAGE.STORAGE | USAGE.COPY_DST | USAGE.COPY_SRC });
  engine.device.queue.writeBuffer(buffer, 0, fused.data);
  const [q, k, v] = [0, 16, 32].map((offset) => ({ buffer, shape: [2, 10, 8], strides: [8, 48, 1], offset }));
  const output = { buffer, shape: [2, 10, 8], offset: 512 };
  const { accepted } = submit(engine, (encoder) => plan.encode(encoder, { q, k, v, output, key_lengths: [7] }));
  await accepted;

  /** @param {import("wgpu-attention").Tensor} tensor */
  const read = async (tensor) => ({ shape: tensor.shape, data: await engine.download(tensor) });
  const own = { q: await read(q), k: await read(k), v: await read(v), key_lengths: [7] };
  assert.equal(own.k.data[8], fused.data[48 + 16]);
  assertNear(await engine.download(output), await reference({ causal: true }, own));
  assert.deepEqual(compiles.map((mock) => mock.callCount()), [0, 0]);
});

test("both passes go into one encoder, and gradients can add up", async () => {
  const { description, tensors: stored } = readVector("gradients/t5_textbook");
  const [q, k, v, t5_table, grad_output] = ["q", "k", "v", "t5_table", "grad_output"].map((name) => engine.upload(stored[name]));
  const statistics = engine.allocate({ shape: [...q.shape.slice(0, -1), 2] });
  const tensors = { q, k, v, t5_table, statistics, output: engine.allocate({ shape: grad_output.shape }) };
  const gradients = { grad_output, grad_t5_table: engine.allocate({ shape: t5_table.shape }) };
  const [forward, backward] = await Promise.all([
    engine.plan(description, tensors),
    engine.planBackward(description, { ...tensors, ...gradients }),
  ]);
  const saved = submit(engine, (encoder) => {
    const { saved } = forward.encode(encoder, tensors);
    assert.ok(saved);
    backward.encode(encoder, saved, gradients);
    return saved;
  });
  const expected = stored.expected_grad_t5_table.data;
  assertNear(await engine.download(gradients.grad_t5_table), expected, 1e-4);
  await backward.run(saved, gradients, { accumulate: true });
  assertNear(await engine.download(gradients.grad_t5_table), expected.map((/** @type {number} */ own) => 2 * own), 1e-4);

  await assertRefused(() => backward.run(saved, { ...gradients, grad_key_mask: q }), "presence", "grad_key_mask");
  saved.destroy();
  await assertRefused(() => backward.run(saved, gradients), "order", "saved");
});

test("each call brings its own seed, and a mask stays as planned", async () => {
  const mask = { shape: [24, 24], data: Uint8Array.from({ length: 576 }, (_, pair) => Number(pair % 5 < 2)) };
  const description = /** @type {const} */ ({ dropout: { rate: 0.5 }, pattern: { type: "mask" } });
  const tensors = { ...inputs, mask, output: engine.allocate({ shape }) };
  const plan = await engine.plan(description, tensors);
  for (const seed of [1, 2n ** 64n - 1n]) {
    await plan.run({ ...tensors, seed });
    assertNear(await engine.download(tensors.output), await reference(description, { ...arrays, mask, seed }));
  }
  assert.deepEqual(await visiblePairs({ pattern: { type: "mask" } }, { ...arrays, mask }), mask.data);
  await assertRefused(() => plan.run(tensors), "presence", "description.dropout.seed");
  const other = { ...mask, data: mask.data.toReversed().fill(1, 0, 9) };
  await assert.rejects(plan.run({ ...tensors, seed: 1, mask: other }), /those that were planned/);
});

test("the caller's WGSL reads a tensor on the device", async () => {
  const bias = noise([24], 5);
  const tensors = { ...inputs, user_lift: engine.upload(bias), output: engine.allocate({ shape }) };
  const plan = await engine.plan({ custom: { score: "return score + user_lift(j);", visible: "return j <= i;" } }, tensors);
  await plan.run(tensors);
  assertNear(await engine.download(tensors.output), await reference({ causal: true }, { ...arrays, bias }));
});

test("a mistake in WGSL gets a plain message at its line", async () => {
  /** @type {[string, number, RegExp][]} */
  const mistakes = [
    ["let a = 1.0;\nreturn score - abs(i - j);", 2, /convert one/],
    [" ", 1, /no code/],
    ["let a = score\n\nreturn a;", 1, /no ; at its end/],
    ["if i > j {\nreturn score;", 1, /a \{ with no \}/],
    ["let a = score;", 1, /does not return/],
    ["return params.scale;", 1, /params/],
  ];
  for (const [score, line, message] of mistakes) {
    await assertRefused(() => engine.plan({ custom: { score } }, layouts), "value", `the custom score, line ${line}`, message);
  }
});

test("keys are chosen and attended to in one encoder", async () => {
  const description = /** @type {const} */ ({ pattern: { type: "selected" } });
  const scores = engine.upload({ shape: [24, 24], data: Array.from({ length: 576 }, (_, pair) => (7 * pair) % 24) });
  const selected = engine.allocate({ shape: [24, 2], type: "i32" });
  const tensors = { ...inputs, selected, output: engine.allocate({ shape }) };
  const plan = await engine.plan(description, tensors);
  submit(engine, (encoder) => {
    engine.select(encoder, description, { q: inputs.q, k: inputs.k, scores, selected }, "scores");
    plan.encode(encoder, tensors);
  });
  const best = Array.from({ length: 24 }, () => [10, 17]).flat();
  assert.deepEqual([...(await engine.download(selected))], best);
  const expected = await reference(description, { ...arrays, selected: { shape: [24, 2], data: best } });
  assertNear(await engine.download(tensors.output), expected);
});

test("the short call gives weights and lse, and takes no queries or no keys", async () => {
  const [q, v] = [{ shape: [1, 1], data: [2] }, { shape: [2, 1], data: [4, 8] }];
  const k = { shape: [2, 1], data: [0, Math.log(3) / 2] };
  const { output, weights, lse } = await engine.attend({}, { q, k, v }, { weights: true, lse: true });
  assertNear([...output.data, ...(weights?.data ?? []), ...(lse?.data ?? [])], [7, 0.25, 0.75, Math.log(4)]);
  const none = { shape: [0, 1], data: [] };
  assert.deepEqual((await engine.attend({}, { q, k: none, v: none })).output, { shape: [1, 1], data: Float32Array.of(0) });
  assert.deepEqual((await engine.attend({}, { q: none, k, v })).output.shape, [0, 1]);
});

test("a long call reports its progress, and stops when it is told to", async () => {
  const sliced = await openEngine({ sliceBudget: 1 }, []);
  const long = { q: noise([4, 200, 8], 1), k: noise([4, 200, 8], 2), v: noise([4, 200, 8], 3) };
  const [controller, shares] = [new AbortController(), /** @type {number[]} */ ([])];
  const stopped = sliced.attend({}, long, { signal: controller.signal, onProgress: () => controller.abort() });
  await assert.rejects(stopped, { name: "AbortError" });
  const { output } = await sliced.attend({}, long, { onProgress: (share) => shares.push(share) });
  assertNear(output.data, await reference({}, long));
  assert.ok(shares.length > 2 && shares.at(-1) === 1, String(shares));
});

test("decoding uses subgroups where the device has them", async (context) => {
  const one = { q: noise([2, 1, 64], 1), k: noise([2, 300, 64], 2), v: noise([2, 300, 64], 3) };
  for (const features of /** @type {GPUFeatureName[][]} */ ([["subgroups"], []])) {
    const own = await openEngine({ tiling: "gpu" }, features);
    const { mock } = context.mock.method(own.device, "createShaderModule");
    assertNear((await own.attend({}, one)).output.data, await reference({}, one));
    assert.equal(mock.calls.some((call) => call.arguments[0].code.includes("enable subgroups")), features.length > 0);
  }
});
