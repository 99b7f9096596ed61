// The test vectors in both passes. `WGPU_ATTENTION_CASES` keeps those whose names start with one of its parts.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertNear, openEngine } from "./support.js";
import { readVector, vectorsIn } from "./vectors.js";

const all = vectorsIn(["models", "edges", "schemes", "custom", "serving", "selected", "packed", "gradients"]);
const chosen = (process.env.WGPU_ATTENTION_CASES ?? "").split(",").flatMap((prefix) => {
  const names = all.filter((name) => name.split("/")[1].startsWith(prefix));
  assert.ok(names.length > 0, `no vector's name starts with ${prefix}`);
  return names;
});
const engine = await openEngine({ tiling: "gpu" });

for (const name of chosen) {
  test(name, async () => {
    const { description, tensors, toleranceOf } = readVector(name);
    const arrays = Object.fromEntries(Object.entries(tensors).filter(([name]) => !name.startsWith("expected")));
    const { output, gradients = {} } = await engine.attend(description, arrays);
    assertNear(output.data, tensors.expected.data, toleranceOf(tensors.q));
    for (const input of Object.keys(arrays).filter((input) => `expected_grad_${input}` in tensors)) {
      const tolerance = 2 * Math.max(toleranceOf(tensors.q), toleranceOf(tensors[input]));
      assertNear(gradients[input].data, tensors[`expected_grad_${input}`].data, tolerance, `grad_${input}`);
    }
    assert.equal("q" in gradients, "grad_output" in tensors);
  });
}
