// Opens a site of this machine in headless Chromium, on its software adapter.

import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before } from "node:test";
import { chromium } from "playwright-core";

export const ROOT = join(import.meta.dirname, "../..");
export const TARGET = process.env.CARGO_TARGET_DIR ?? join(ROOT, "target");
const FLAGS = [
  "--enable-unsafe-webgpu",
  "--use-webgpu-adapter=swiftshader",
  // The browser talks to the site's server and to nothing else.
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-quic",
  "--disable-sync",
  "--no-first-run",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/**
 * The command that serves a folder on a free port.
 * @param {string} folder
 */
export function serving(folder) {
  return ["python3", "-u", "-m", "http.server", "--bind", "127.0.0.1", "--directory", folder, "0"];
}

/**
 * Keeps a server and a browser running for the tests of one file, and returns how to open a page.
 * @param {string[]} command starts a server that prints its address
 */
export function useSite([program, ...words]) {
  /** @type {import("playwright-core").Browser | undefined} */
  let browser;
  let address = "";
  const server = spawn(program, words, { stdio: ["ignore", "pipe", "ignore"] });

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
   * Errors and warnings fail the test, since WebGPU reports through the console. So does any request but
   * a plain one for a file of the site.
   * @param {import("node:test").TestContext} context
   * @param {object} [options]
   * @param {string} [options.path]
   * @param {(page: import("playwright-core").Page) => Promise<unknown>} [options.prepare] runs before the page loads
   * @param {import("playwright-core").BrowserContextOptions} [options.screen]
   * @param {RegExp} [options.tolerated] complaints that the test has caused
   */
  return async (context, { path = "", prepare, screen, tolerated } = {}) => {
    assert.ok(browser);
    const page = await browser.newPage({ viewport: { width: 1400, height: 1000 }, ...screen });
    page.setDefaultTimeout(300_000);
    /** @type {string[]} */
    const complaints = [];
    page.on("pageerror", (error) => complaints.push(String(error)));
    page.on("console", (message) => {
      if (["error", "warning"].includes(message.type())) complaints.push(message.text());
    });
    page.context().on("request", (request) => {
      const isFile = new RegExp(`^${address}/[\\w/.-]*$`).test(request.url());
      if (request.method() !== "GET" || !isFile) complaints.push(`${request.method()} ${request.url()}`);
    });
    context.after(async () => {
      await page.close();
      assert.deepEqual(complaints.filter((complaint) => !tolerated?.test(complaint)), []);
    });
    await prepare?.(page);
    await page.goto(`${address}/${path}`);
    return page;
  };
}
