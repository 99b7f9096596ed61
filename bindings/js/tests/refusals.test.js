// Bad input, destroyed things and lost devices. After each, the module still works.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createEngine, reference } from "wgpu-attention";
import { assertNear, assertRefused, noise, openEngine, submit, USAGE } from "./support.js";

const shape = [2, 6, 8];
const arrays = { q: noise(shape, 1), k: noise(shape, 2), v: noise(shape, 3) };
const expected = await reference({}, arrays);

/** @param {import("wgpu-attention").Engine} engine */
async function planned(engine) {
  const { q, k, v } = arrays;
  const tensors = { q: engine.upload(q), k: engine.upload(k), v: engine.upload(v), output: engine.allocate({ shape }) };
  const plan = await engine.plan({}, tensors);
  const assertWorks = async () => {
    await plan.run(tensors);
    assertNear(await engine.download(tensors.output), expected);
  };
  return { tensors, plan, assertWorks };
}

const engine = await openEngine();
const { tensors, plan, assertWorks } = await planned(engine);
/** @type {(value: unknown) => any} */
const untyped = (value) => value;

test("a wrong description names its field", async () => {
  /** @type {[unknown, string | undefined, RegExp][]} */
  const wrong = [
    [{ casual: true }, undefined, /nearest known one is "causal"/],
    [{ scale: NaN }, "description.scale", /NaN/],
    [{ causal: "yes" }, "description.causal", /true or false/],
    [{ position: new Map() }, "description.position", /Map/],
    [{ custom: { score: () => 0 } }, "description.custom.score", /Function/],
    [{ pattern: { type: "window", left: -1, right: 0 } }, "description.pattern[0].left", /-1/],
    [Promise.resolve({}), "description", /Promise/],
  ];
  for (const [description, argument, message] of wrong) {
    await assertRefused(() => engine.attend(untyped(description), arrays), "value", argument, message);
  }
});

test("a wrong array is named", async () => {
  /** @type {[object, import("wgpu-attention").ErrorKind, string | undefined][]} */
  const wrong = [
    [{ v: undefined }, "presence", "v"],
    [{ q: arrays.q.data }, "shape", "q"],
    [{ k: { ...arrays.k, shape: [2, 6, 9] } }, "shape", "k"],
    [{ k: noise([2, 6, 4], 1) }, "shape", "k"],
    [{ q: { shape, data: new Uint16Array(96) } }, "value", "q.type"],
    [{ q: { ...arrays.q, type: "f16" } }, "type", "q.type"],
    [{ key_mask: [0, 0, 0, 0, 0, -1e9] }, "value", "key_mask"],
    [{ key_lengths: [[3]] }, "value", "key_lengths[0]"],
    [{ keymask: [1] }, "value", undefined],
  ];
  for (const [change, kind, argument] of wrong) {
    await assertRefused(() => engine.attend({}, { ...arrays, ...change }), kind, argument);
  }
  await assertRefused(() => engine.attend({}, arrays, untyped({ weight: true })), "presence", "options.weight");
});

test("a wrong tensor is named, and nothing is recorded", async (context) => {
  const uniform = engine.device.createBuffer({ size: 1024, usage: USAGE.UNIFORM });
  /** @type {[object, import("wgpu-attention").ErrorKind, string][]} */
  const wrong = [
    [{ k: { buffer: uniform, shape } }, "buffer", "k"],
    [{ k: { ...tensors.k, offset: 4 } }, "buffer", "k"],
    [{ output: tensors.q }, "buffer", "output"],
    [{ output: undefined }, "presence", "output"],
    [{ q: { shape } }, "presence", "q.buffer"],
    [{ q: { buffer: new ArrayBuffer(384), shape } }, "value", "q.buffer"],
    [{ q: tensors.q.buffer }, "value", "q"],
    [{ q: { ...tensors.q, shape: [2, 6.5, 8] } }, "value", "q.shape[1]"],
    [{ q: { ...tensors.q, shape: [1, 1, 2, 6, 8] } }, "shape", "q"],
    [{ q: { ...tensors.q, shape: [2 ** 30 + 1, 2, 6, 8] } }, "limit", "batch items"],
    [{ q: { ...tensors.q, strides: [8, 1] } }, "shape", "q"],
    [{ q: { ...tensors.q, dtype: "f16" } }, "presence", "q.dtype"],
    [{ key_lengths: tensors.q }, "presence", "key_lengths"],
    [{ cache: plan }, "value", "cache"],
  ];
  const encoder = engine.device.createCommandEncoder();
  const { mock } = context.mock.method(encoder, "beginComputePass");
  for (const [change, kind, argument] of wrong) {
    await assertRefused(() => plan.encode(encoder, { ...tensors, ...change }), kind, argument);
  }
  assert.equal(mock.callCount(), 0);
  await assertRefused(() => plan.encode(untyped(engine.device), tensors), "value", "encoder");
  await assertRefused(() => createEngine(untyped(null)), "value", "device");
  await assertRefused(() => engine.allocate({ shape: [2 ** 31] }), "limit", "tensor");
  await assertWorks();
});

test("a destroyed buffer is named, and the page's error scope sees only its own submission", async () => {
  const { device } = engine;
  const k = engine.upload(arrays.k);
  k[Symbol.dispose]();
  device.pushErrorScope("validation");
  await assertRefused(() => plan.run({ ...tensors, k }), "buffer", "k", /destroyed/);
  await assertRefused(() => engine.download(k), "device", undefined, /destroyed/);
  await assert.rejects(engine.plan({ custom: { score: "return nothing;" } }, tensors));
  assert.equal(await device.popErrorScope(), null);

  device.pushErrorScope("validation");
  const { accepted } = submit(engine, (encoder) => plan.encode(encoder, { ...tensors, k }));
  await assertRefused(() => accepted, "buffer", "k");
  assert.match(String((await device.popErrorScope())?.message), /destroyed/);
  await assert.rejects(device.popErrorScope(), "no scope is left open");
  await assertWorks();
});

test("destroying frees the device's memory, and refuses later calls", async (context) => {
  const own = await openEngine();
  const { mock } = context.mock.method(own.device, "createBuffer");
  const sizes = { batch: 1, keyHeads: 1, capacity: 64, headSize: 8 };
  const [first, second] = [await own.createKvCache(sizes), await own.createKvCache(sizes)];
  const pools = mock.calls.filter((call) => call.arguments[0].size === 2048);
  const destroyed = pools.map(({ result }) => context.mock.method(/** @type {GPUBuffer} */ (result), "destroy").mock);
  first[Symbol.dispose]();
  first.destroy();
  assert.deepEqual(destroyed.map((mock) => mock.callCount()), [1, 1, 0, 0]);
  await assertRefused(() => first.lengths, "order", "cache");
  await assertRefused(() => plan.run({ ...tensors, cache: second }), "value", "cache");

  const pending = own.attend({}, arrays);
  own[Symbol.dispose]();
  assert.deepEqual(destroyed.map((mock) => mock.callCount()), [1, 1, 1, 1]);
  await assertRefused(() => pending, "order", "engine");
  await assertRefused(() => second.lengths, "order", "engine");
  await assertWorks();
});

test("a lost device fails every call, and another device works", async () => {
  const lost = await openEngine();
  const own = await planned(lost);
  const running = own.plan.run(own.tensors);
  lost.device.destroy();
  await assertRefused(() => running, "device", undefined);
  await lost.device.lost;
  await assertRefused(() => lost.attend({}, arrays), "device", undefined, /lost/);
  await assertRefused(() => own.plan.encode(lost.device.createCommandEncoder(), own.tensors), "device", undefined);
  await assertRefused(() => lost.check(), "device", undefined);
  lost.destroy();
  await (await planned(await openEngine())).assertWorks();
});
