// Loads each WebAssembly module when it is first needed.

import * as checks from "../wasm/js_checks.js";
import * as core from "../wasm/js_core.js";
import { AttentionError } from "./errors.js";

/** @import { WasmSource } from "./api.js" */

/**
 * @template {{ default(options: { module_or_path: any }): Promise<unknown> }} T
 * @param {T} module
 * @param {() => URL} address
 */
function loader(module, address) {
  /** @type {Promise<unknown> | undefined} */
  let loading;
  // Node cannot fetch a file, and an import of its own module would trouble bundlers.
  const opened = (url = address()) =>
    url.protocol === "file:" ? process.getBuiltinModule("node:fs/promises").readFile(url) : url;

  return async (/** @type {WasmSource | undefined} */ source) => {
    try {
      await (loading ??= module.default({ module_or_path: source instanceof URL ? opened(source) : (source ?? opened()) }));
      return module;
    } catch (cause) {
      loading = undefined;
      throw new AttentionError("load", `the WebAssembly of wgpu-attention did not load (${cause})`, "wasm", { cause });
    }
  };
}

// Bundlers find the files by this form.
export const loadCore = loader(core, () => new URL("../wasm/js_core_bg.wasm", import.meta.url));
export const loadChecks = loader(checks, () => new URL("../wasm/js_checks_bg.wasm", import.meta.url));
