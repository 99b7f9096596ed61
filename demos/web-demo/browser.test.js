// Drives the demo in headless Chromium, on its software adapter. `.ci/steps/browser` runs this.

import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

const ROOT = join(import.meta.dirname, "../..");
const TARGET = process.env.CARGO_TARGET_DIR ?? join(ROOT, "target");
const FLAGS = [
  "--enable-unsafe-webgpu",
  "--use-webgpu-adapter=swiftshader",
  // The browser talks to the demo's server and to nothing else.
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-quic",
  "--disable-sync",
  "--no-first-run",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/** @type {import("playwright-core").Browser | undefined} */
let browser;
let address = "";
const server = spawn(join(import.meta.dirname, "serve"), ["0"], { stdio: ["ignore", "pipe", "ignore"] });

before(async () => {
  for await (const line of createInterface(server.stdout)) {
    address = line.match(/http:\/\/127\.0\.0\.1:\d+/)?.[0] ?? "";
    if (address) break;
  }
  assert.ok(address, "the server did not start");
  const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim();
  browser = await chromium.launch({ executablePath, args: FLAGS });
});

after(async () => {
  server.kill();
  await browser?.close();
});

/**
 * Opens a page whose errors and warnings fail the test, since WebGPU reports through the console.
 * @param {import("node:test").TestContext} context
 */
async function newPage(context) {
  assert.ok(browser);
  const page = await browser.newPage({ viewport: { width: 1120, height: 900 } });
  page.setDefaultTimeout(300_000);
  /** @type {string[]} */
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(String(error)));
  page.on("console", (message) => {
    if (["error", "warning"].includes(message.type())) complaints.push(message.text());
  });
  context.after(async () => {
    await page.close();
    assert.deepEqual(complaints, []);
  });
  return page;
}

/**
 * A page of the demo's origin on which the demo does not run.
 * @param {import("node:test").TestContext} context
 */
async function idlePage(context) {
  const page = await newPage(context);
  await page.route("**/main.js", (route) => route.fulfill({ contentType: "text/javascript", body: "" }));
  await page.goto(address);
  return page;
}

/** @param {import("playwright-core").Page} page */
async function settledStatus(page) {
  return page.locator("#status:not([data-state=busy])").innerText();
}

/** @param {string} folder */
function filesIn(folder) {
  const names = readdirSync(folder).sort();
  assert.ok(names.length > 0, `${folder} is empty`);
  return names.map((name) => ({ name, bytes: readFileSync(join(folder, name)) }));
}

test("the page shows the weights, the times and the error for each choice", async (context) => {
  const page = await newPage(context);
  await page.goto(address);
  assert.match(await settledStatus(page), /^Ran on/);
  await page.screenshot({ path: join(TARGET, "web-demo.png") });

  await page.selectOption("#length", "64");
  for (const id of ["position", "pattern"]) {
    for (let index = 0; index < (await page.locator(`#${id} option`).count()); index++) {
      await page.selectOption(`#${id}`, { index });
      assert.match(await settledStatus(page), /^Ran on/, `${id} ${index}`);
      assert.ok(Number(await page.innerText("#error")) < 5e-5);
      assert.match(await page.innerText("#time"), /^[\d.,]+ ms$/);
      assert.match(await page.innerText("#dense-time"), /^[\d.,]+ ms$/);
    }
  }

  // The last pattern is causal: 2,080 of 4,096 pairs, and the rest have the colour of hidden ones.
  assert.equal(await page.innerText("#density"), "50.8%");
  const hidden = await page.evaluate(() => {
    const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("weights"));
    const pixels = new Uint32Array(canvas.getContext("2d")?.getImageData(0, 0, 64, 64).data.buffer ?? []);
    return pixels.filter((pixel) => pixel === pixels[63]).length;
  });
  assert.equal(hidden, 4096 - 2080);
});

test("without WebGPU the page says so", async (context) => {
  const page = await newPage(context);
  await page.addInitScript("delete Navigator.prototype.gpu");
  await page.goto(address);
  assert.match(await settledStatus(page), /needs WebGPU/);
  assert.ok(await page.isDisabled("#pattern"));
});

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
  const page = await idlePage(context);
  const demo = await page.evaluateHandle(async (url) => {
    /** @type {typeof import("./site/pkg/web_demo.js")} */
    const { default: init, Demo } = await import(url);
    await init();
    return Demo.open();
  }, `${address}/pkg/web_demo.js`);
  /** @param {string} folder @param {RegExp} names */
  const some = (folder, names = /./) => filesIn(join(ROOT, "tests/vectors", folder)).filter(({ name }) => names.test(name));
  /** @param {Buffer} bytes @param {boolean} isStaged */
  const check = (bytes, isStaged) =>
    demo.evaluate(
      (demo, { file, isStaged }) => demo.checkCase(Uint8Array.from(atob(file), (byte) => byte.charCodeAt(0)), isStaged),
      { file: bytes.toString("base64"), isStaged },
    );
  // The backward pass takes long to compile, so a few vectors stand for the rest.
  const vectors = [
    ...some("models"),
    ...some("edges"),
    ...some("custom"),
    ...some("gradients", /^(t5_textbook|swin_shifted|deberta_v3)/),
  ];
  for (const prefix of (process.env.WGPU_ATTENTION_CASES ?? "").split(",")) {
    const chosen = vectors.filter(({ name }) => name.startsWith(prefix));
    assert.ok(chosen.length > 0, `no vector's name starts with ${prefix}`);
    for (const { name, bytes } of chosen) {
      for (const kernel of ["fused", "staged"]) {
        await context.test(`${name}, ${kernel}`, () => check(bytes, kernel === "staged"));
      }
    }
  }
  for (const { bytes } of some("custom", /^custom_forgetting_gate/)) {
    const mistaken = Buffer.from(bytes.toString("latin1").replace("j <= i;", "j <= k;"), "latin1");
    await context.test("a mistake names the caller's line", () => assert.rejects(check(mistaken, false), /custom visible, line 1/));
  }
});
