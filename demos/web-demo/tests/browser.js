// Serves the demo, and opens it in headless Chromium on its software adapter.

import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before } from "node:test";
import { chromium } from "playwright-core";

export const ROOT = join(import.meta.dirname, "../../..");
export const TARGET = process.env.CARGO_TARGET_DIR ?? join(ROOT, "target");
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
const server = spawn(join(import.meta.dirname, "../serve"), ["0"], { stdio: ["ignore", "pipe", "ignore"] });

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
 * Opens the demo. Errors and warnings fail the test, since WebGPU reports through the console. So does
 * any request but a plain one for a file of the site.
 * @param {import("node:test").TestContext} context
 * @param {(page: import("playwright-core").Page) => Promise<unknown>} [prepare] runs before the page loads
 */
export async function openPage(context, prepare) {
  assert.ok(browser);
  const page = await browser.newPage({ viewport: { width: 1400, height: 1000 } });
  page.setDefaultTimeout(300_000);
  /** @type {string[]} */
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(String(error)));
  page.on("console", (message) => {
    if (["error", "warning"].includes(message.type())) complaints.push(message.text());
  });
  page.context().on("request", (request) => {
    const isFile = new RegExp(`^${address}/([\\w/]+\\.(js|css|wasm))?$`).test(request.url());
    if (request.method() !== "GET" || !isFile) complaints.push(`${request.method()} ${request.url()}`);
  });
  context.after(async () => {
    await page.close();
    assert.deepEqual(complaints, []);
  });
  await prepare?.(page);
  await page.goto(address);
  return page;
}
