// Runs the Rust library in Chromium, through wgpu: its shaders, the test vectors, layers and caches.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT, serving, TARGET, useSite } from "./browser.js";

const SITE = join(TARGET, "browser-checks");
writeFileSync(join(SITE, "index.html"), '<!doctype html><link rel="icon" href="data:,">');
const idlePage = useSite(serving(SITE));

/** @param {import("node:test").TestContext} context */
async function openLibrary(context) {
  const page = await idlePage(context);
  return page.evaluateHandle(async (url) => {
    const exports = await import(url);
    await exports.default();
    /** @param {string} base64 */
    const decode = (base64) => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));
    return { exports, decode, checks: await exports.Checks.open() };
  }, `${page.url()}browser_checks.js`);
}

/** @param {string} folder */
function filesIn(folder) {
  const names = readdirSync(folder).sort();
  assert.ok(names.length > 0, `${folder} is empty`);
  return names.map((name) => ({ name, bytes: readFileSync(join(folder, name)) }));
}

test("every kind of shader compiles", async (context) => {
  const page = await idlePage(context);
  const device = await page.evaluateHandle(async () => (await navigator.gpu.requestAdapter())?.requestDevice());
  const shaders = filesIn(join(TARGET, "tmp/shaders"));
  const failures = [];
  const templates = new Set();
  for (const { name, bytes } of shaders) {
    // The module is where WGSL is judged. A pipeline takes far longer, so each template gets one.
    const template = name.replace(/^[a-z]+_\d+_/, "");
    const withPipeline = !templates.has(template);
    templates.add(template);
    const messages = await device.evaluate(
      async (device, { code, withPipeline }) => {
        if (!device) throw new Error("no adapter");
        const module = device.createShaderModule({ code });
        const { messages } = await module.getCompilationInfo();
        if (messages.length === 0 && withPipeline) {
          await device.createComputePipelineAsync({ layout: "auto", compute: { module } });
        }
        return messages.map(({ lineNum, message }) => `${lineNum}: ${message}`);
      },
      { code: bytes.toString(), withPipeline },
    );
    failures.push(...messages.map((message) => `${name}:${message}`));
  }
  context.diagnostic(`${shaders.length} shaders from ${templates.size} templates`);
  assert.deepEqual(failures, []);
});

test("the test vectors match", async (context) => {
  const library = await openLibrary(context);
  /** @param {string} folder @param {RegExp} names */
  const some = (folder, names = /./) => filesIn(join(ROOT, "tests/vectors", folder)).filter(({ name }) => names.test(name));
  /** @param {Buffer} bytes @param {boolean} isStaged */
  const check = (bytes, isStaged) =>
    library.evaluate(
      ({ checks, decode }, { file, isStaged }) => checks.checkCase(decode(file), isStaged),
      { file: bytes.toString("base64"), isStaged },
    );
  // The backward pass takes long to compile, so a few vectors stand for the rest.
  const vectors = [
    ...some("models"),
    ...some("edges"),
    ...some("custom"),
    ...some("serving"),
    ...some("gradients", /^(t5_textbook|swin_shifted|deberta_v3)/),
  ];
  for (const prefix of (process.env.WGPU_ATTENTION_CASES ?? "").split(",")) {
    const chosen = vectors.filter(({ name }) => name.startsWith(prefix));
    assert.ok(chosen.length > 0, `no vector's name starts with ${prefix}`);
    for (const { name, bytes } of chosen) {
      for (const kernel of ["fused", "staged"]) {
        await context.test(`${name}, ${kernel}`, async () => {
          const gradients = await check(bytes, kernel === "staged");
          assert.equal(gradients > 0, bytes.includes('"grad_output"'));
        });
      }
    }
  }
  for (const { bytes } of some("custom", /^custom_forgetting_gate/)) {
    const mistaken = Buffer.from(bytes.toString("latin1").replace("j <= i;", "j <= k;"), "latin1");
    await context.test("a mistake names the caller's line", () => assert.rejects(check(mistaken, false), /custom visible, line 1/));
  }
});

test("layers give what PyTorch gave", async (context) => {
  const library = await openLibrary(context);
  /** @param {string} path */
  const read = (path) => readFileSync(join(ROOT, `tests/vectors/${path}.safetensors`));
  /** @param {string} name @param {Buffer} bytes @param {"whole" | "decoding" | "paged" | "backward"} way */
  const check = (name, bytes, way) =>
    library.evaluate(
      ({ exports, checks, decode }, { name, file, way }) => new exports.LayerVector(checks, name, decode(file))[way](),
      { name, file: bytes.toString("base64"), way },
    );
  /** @type {[string, string, Parameters<typeof check>[2]][]} */
  const runs = [
    ["layers", "full", "whole"],
    ["layers", "cross", "whole"],
    ["layers", "longformer_leading", "whole"],
    ["layers", "llama", "whole"],
    ["layers", "llama", "decoding"],
    ["layers", "llama", "paged"],
    ["layer_gradients", "llama", "backward"],
  ];
  for (const [folder, name, way] of runs) {
    await context.test(`${name}, ${way}`, async (context) => {
      context.diagnostic(`error ${(await check(name, read(`${folder}/${name}`), way)).toExponential(1)}`);
    });
  }
  await context.test("a layer of another kind does not match", () =>
    assert.rejects(check("full", read("layers/bigbird_tokens"), "whole"), /expected: error .* allowed/),
  );
  await context.test("a layer with further weights is refused", () =>
    assert.rejects(check("full", read("layers/longformer_leading"), "whole"), /W_K_global/),
  );
});
