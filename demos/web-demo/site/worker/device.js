// Opens the browser's adapter, and keeps an engine on it.

import { createEngine } from "../pkg/src/index.js";

/**
 * @typedef {object} Gpu
 * @property {import("../pkg/src/api.js").Engine} engine
 * @property {string} adapter Its name, with a warning if it is no GPU.
 */

const NO_WEBGPU =
  "This page needs WebGPU, and this browser offers no adapter. WebGPU works only over HTTPS or on localhost. " +
  "On Linux, Chromium may need --enable-unsafe-webgpu.";
/** In multiply-adds. The default would keep a software adapter from stopping for many seconds. */
const SOFTWARE_SLICE = 2 ** 28;

/** @returns {Promise<Gpu>} */
export async function openGpu() {
  const found = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!found) throw new Error(NO_WEBGPU);
  const { vendor, architecture, isFallbackAdapter } = found.info;
  const isSoftware = isFallbackAdapter || architecture === "swiftshader";
  const name = `${vendor} ${architecture}`.trim() || "an unnamed adapter";
  const device = await found.requestDevice({ requiredFeatures: found.features.has("subgroups") ? ["subgroups"] : [] });
  try {
    const engine = await createEngine(device, isSoftware ? { sliceBudget: SOFTWARE_SLICE } : {});
    return { engine, adapter: isSoftware ? `${name}, a software adapter: its times say nothing about a GPU` : name };
  } catch (error) {
    device.destroy();
    throw error;
  }
}

/**
 * Waits for what stopped work has left on the device, and tells whether the device still answers.
 * @param {Gpu} gpu
 */
export async function answers({ engine }) {
  let number;
  try {
    await engine.download((number = engine.allocate({ shape: [1] })));
    return true;
  } catch {
    return false;
  } finally {
    number?.destroy();
  }
}

/** @param {Gpu} gpu */
export function closeGpu({ engine }) {
  const { device } = engine;
  engine.destroy();
  device.destroy();
}
