// The packed package, installed outside the checkout: in Node, and in Chromium with and without a bundler.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { build } from "vite";
import { ROOT, serving, useSite } from "../../../tests/browser/browser.js";

const outside = mkdtempSync(join(tmpdir(), "wgpu-attention-"));
const installed = join(outside, "node_modules/wgpu-attention");
after(() => rmSync(outside, { recursive: true }));

/** @type {(program: string, words: string[], cwd?: string) => string} */
const run = (program, words, cwd = outside) => execFileSync(program, words, { cwd, encoding: "utf8", timeout: 1_800_000 });

const folder = join(ROOT, "bindings/js");
const tarball = run("npm", ["pack", "--silent", "--pack-destination", outside], folder).trim();
const { devDependencies } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
const dependencies = { ...devDependencies, "wgpu-attention": `file:${tarball}` };
writeFileSync(join(outside, "package.json"), JSON.stringify({ type: "module", dependencies }));
run("npm", ["install", "--silent", "--prefer-offline", "--no-audit", "--no-fund"]);
cpSync(join(installed, "examples"), outside, { recursive: true });

const manual = readFileSync(join(ROOT, "docs/javascript.md"), "utf8");
/** @param {string} language */
const blocks = (language) => [...manual.matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, "gm"))].map(([, code]) => code);
const [wholePage] = blocks("html");
writeFileSync(join(outside, "index.html"), wholePage);
const openPage = useSite(serving(outside));

test("the examples pass in Node", () => {
  for (const example of ["node.mjs", "tensorflow.mjs"]) assert.match(run(process.execPath, [example]), /^The largest/);
});

test("the manual's programs run, and have the package's types", () => {
  const opening = readFileSync(join(outside, "node.mjs"), "utf8").split("const description")[0];
  // The driver crashes if the process ends under its work.
  const ending = 'await engine.download(output); console.log("Done"); process.exit();';
  writeFileSync(join(outside, "manual.mjs"), [opening, ...blocks("js"), ending].join("\n"));
  assert.match(run(process.execPath, ["manual.mjs"]), /Done/);
  const flags = ["--ignoreConfig", "--noEmit", "--checkJs", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "esnext"];
  run(join(ROOT, "node_modules/.bin/tsc"), [...flags, "--typeRoots", join(ROOT, "node_modules/@types"), "--types", "node", "manual.mjs"]);
});

test("all that loads at once is within 700 KiB, gzipped", (context) => {
  const files = ["src", "wasm"].flatMap((part) => readdirSync(join(installed, part)).map((name) => join(installed, part, name)));
  const loaded = files.filter((file) => /(\.js|core_bg\.wasm)$/.test(file));
  const size = loaded.reduce((sum, file) => sum + gzipSync(readFileSync(file)).length, 0) / 1024;
  context.diagnostic(`${Math.round(size)} KiB in ${loaded.length} files`);
  assert.ok(size > 100 && size <= 700);
});

/**
 * @param {import("node:test").TestContext} context
 * @param {string} path
 */
async function assertPageWorks(context, path) {
  /** @type {string[]} */
  const modules = [];
  const page = await openPage(context, {
    path,
    prepare: async (page) => page.on("request", (request) => request.url().endsWith(".wasm") && modules.push(request.url())),
  });
  assert.equal(await page.locator("output:not(:empty)").textContent(), "0.0, 0.5, 1.0, 2.0, 3.0, 4.0");
  assert.equal(modules.length, 1, "the checks do not load");
  return page;
}

test("the manual's page works with no bundler, and so does a worker", async (context) => {
  const page = await assertPageWorks(context, "");
  writeFileSync(
    join(outside, "worker.js"),
    `import { createEngine } from "./node_modules/wgpu-attention/src/index.js";
    const engine = await createEngine(await (await navigator.gpu.requestAdapter()).requestDevice());
    const x = { shape: [2, 1], data: [0, 0] };
    postMessage([...(await engine.attend({}, { q: x, k: x, v: { ...x, data: [1, 3] } })).output.data]);`,
  );
  const answer = page.evaluate(
    () =>
      new Promise((resolve, reject) => {
        Object.assign(new Worker("worker.js", { type: "module" }), { onmessage: (/** @type {MessageEvent} */ { data }) => resolve(data), onerror: reject });
      }),
  );
  assert.deepEqual(await answer, [2, 2]);
});

test("the same page works through Vite", async (context) => {
  writeFileSync(join(outside, "index.html"), wholePage.replace(/<script type="importmap">[^]*?<\/script>/, ""));
  await build({ root: outside, base: "./", logLevel: "warn" });
  await assertPageWorks(context, "dist/");
});
