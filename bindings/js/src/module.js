// Loads the WebAssembly, once.

import init from "../wasm/core_module.js";
import { AttentionError } from "./errors.js";

/** @type {Promise<unknown> | undefined} */
let loading;

function ownFile() {
  // Bundlers find the file by this form.
  const url = new URL("../wasm/core_module_bg.wasm", import.meta.url);
  // Node cannot fetch a file, and an import of its own module would trouble bundlers.
  return url.protocol === "file:" ? process.getBuiltinModule("node:fs/promises").readFile(url) : url;
}

/** @param {import("./api.js").WasmSource | undefined} source */
export async function load(source) {
  try {
    await (loading ??= init({ module_or_path: source ?? ownFile() }));
  } catch (cause) {
    loading = undefined;
    throw new AttentionError("load", `the WebAssembly of wgpu-attention did not load (${cause})`, "wasm", { cause });
  }
}
