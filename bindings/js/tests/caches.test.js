// Decoding with both kinds of cache.

import assert from "node:assert/strict";
import { test } from "node:test";
import { reference } from "wgpu-attention";
import init from "../wasm/js_core.js";
import { assertNear, assertRefused, noise, openEngine, submit } from "./support.js";

const engine = await openEngine({ tiling: "gpu" });
const TOKENS = 12;
const description = /** @type {const} */ ({ causal: true, position: { type: "alibi" } });
const arrays = { q: noise([2, TOKENS, 8], 1), k: noise([1, TOKENS, 8], 2), v: noise([1, TOKENS, 8], 3) };
const expected = await reference(description, arrays);
const sizes = { batch: 2, keyHeads: 1, capacity: 2048, headSize: 8 };

function wholeCall() {
  const { q, k, v } = arrays;
  return { q: engine.upload(q), k: engine.upload(k), v: engine.upload(v), output: engine.allocate({ shape: q.shape }) };
}

/**
 * The views of some tokens.
 * @param {ReturnType<typeof wholeCall>} whole
 * @param {number} first
 * @param {number} count
 */
function step(whole, first, count) {
  /** @param {import("wgpu-attention").OwnedTensor} tensor */
  const part = ({ buffer, shape }) => ({ buffer, shape: shape.with(1, count), strides: [TOKENS * 8, 8, 1], offset: 8 * first });
  return { q: part(whole.q), k: part(whole.k), v: part(whole.v), output: part(whole.output) };
}

test("a prompt and single steps in one encoder give what one causal call gives", async () => {
  const [cache, whole] = [await engine.createKvCache({ ...sizes, batch: 1, capacity: TOKENS }), wholeCall()];
  const plan = await engine.plan(description, { ...step(whole, 0, 8), cache });
  submit(engine, (encoder) => {
    plan.encode(encoder, { ...step(whole, 0, 8), cache });
    for (let token = 8; token < TOKENS; token++) plan.encode(encoder, { ...step(whole, token, 1), cache });
  });
  assertNear(await engine.download(whole.output), expected);
  await assertRefused(() => plan.run({ ...step(whole, 0, 1), cache }), "limit", "the cache's capacity");

  cache.truncate(10);
  await assertRefused(() => plan.run({ ...step(whole, 10, 2), output: step(whole, 0, 1).output, cache }), "shape", "output");
  assert.deepEqual(cache.lengths, [10], "a refused step is taken back");
  const { q, k, v } = step(whole, 10, 2);
  const output = engine.allocate({ shape: q.shape });
  submit(engine, (encoder) => {
    cache.append(encoder, { k, v });
    plan.encode(encoder, { q, output, cache });
  });
  assertNear(await engine.download(output), await reference(description, arrays, { rows: [10, 11] }));
  cache.reset();
  assert.deepEqual([cache.lengths, cache.bytes], [[0], 2 * TOKENS * 8 * 4]);
});

test("a paged sequence goes on after it is forked, saved and loaded", async () => {
  const [cache, whole] = [await engine.createPagedCache({ ...sizes, pages: 8, pageSize: 4, layers: 2 }), wholeCall()];
  const plan = await engine.plan(description, { ...step(whole, 0, 6), cache });
  /** @type {(sequence: number, first: number, count: number) => void} */
  const extend = (sequence, first, count) => {
    cache.begin([[sequence, count]]);
    submit(engine, (encoder) => [0, 1].map((layer) => plan.encode(encoder, { ...step(whole, first, count), cache, layer })));
  };
  const original = cache.add();
  extend(original, 0, 6);
  const fork = cache.fork(original);
  cache.remove(original);
  extend(fork, 6, 4);
  submit(engine, (encoder) => cache.keepPath(encoder, fork, 8, [0]));
  const bytes = await cache.save(fork);
  cache.remove(fork);
  assert.equal(cache.freePages, 8);
  const loaded = await cache.load(bytes);
  const other = cache.add();
  cache.reorder([loaded, other], [0, 0]);
  cache.truncate(other, 7);
  assert.deepEqual([cache.length(loaded), cache.length(other)], [9, 7]);
  extend(other, 7, 5);
  assertNear(await engine.download(whole.output), expected);
  await assertRefused(() => cache.length(original), "value", "sequence");
  await assert.rejects(cache.load(bytes.subarray(1)), { name: "AttentionError" });
});

for (const kind of ["flat", "paged"]) {
  test(`1,000 warm steps on a ${kind} cache make no buffer and take no more memory`, async (context) => {
    const paged = kind === "paged" ? await engine.createPagedCache({ ...sizes, pages: 128, pageSize: 16 }) : undefined;
    const [cache, sequence] = [paged ?? (await engine.createKvCache({ ...sizes, batch: 1 })), paged?.add()];
    const tensors = { ...step(wholeCall(), 0, 1), cache };
    const plan = await engine.plan(description, tensors);
    /** @param {number} count */
    const decode = async (count) => {
      for (let token = 0; token < count; token++) {
        paged?.begin([[Number(sequence), 1]]);
        submit(engine, (encoder) => plan.encode(encoder, tensors));
        await engine.device.queue.onSubmittedWorkDone();
      }
    };
    await decode(20);
    const { memory } = await init();
    const [{ mock }, before] = [context.mock.method(engine.device, "createBuffer"), memory.buffer.byteLength];
    await decode(1000);
    assert.deepEqual(mock.calls.map((call) => call.arguments[0].label), []);
    assert.equal(memory.buffer.byteLength, before);
    // Every value is the same.
    assertNear((await engine.download(tensors.output)).subarray(0, 8), arrays.v.data.subarray(0, 8));
  });
}
