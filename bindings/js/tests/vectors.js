// Reads the library's test vectors, whose names and descriptions are the package's arguments.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const FOLDER = join(import.meta.dirname, "../../../tests/vectors");
const ARRAYS = {
  BOOL: Uint8Array,
  U8: Uint8Array,
  I8: Int8Array,
  I32: Int32Array,
  U32: Uint32Array,
  I64: BigInt64Array,
  F16: Uint16Array,
  BF16: Uint16Array,
  F32: Float32Array,
  F64: Float64Array,
};

/** @typedef {{ data: any, shape: number[], type?: "f16" | "bf16" }} Stored */

/** @param {string[]} folders */
export function vectorsIn(folders) {
  return folders.flatMap((folder) => readdirSync(join(FOLDER, folder)).map((file) => `${folder}/${file.split(".")[0]}`));
}

/** @param {string} name */
export function readVector(name) {
  const file = readFileSync(join(FOLDER, `${name}.safetensors`));
  const start = 8 + file.readUInt32LE(0);
  const { __metadata__: metadata = {}, ...header } = JSON.parse(file.toString("utf8", 8, start));
  /** @type {Record<string, Stored>} */
  const tensors = {};
  for (const [name, { dtype, shape, data_offsets: [first, end] }] of Object.entries(header)) {
    const { buffer } = Uint8Array.from(file.subarray(start + first, start + end));
    const type = dtype.endsWith("F16") ? dtype.toLowerCase() : undefined;
    tensors[name] = { data: new ARRAYS[/** @type {keyof typeof ARRAYS} */ (dtype)](buffer), shape, type };
  }
  const description = JSON.parse(metadata.attention ?? "{}");
  if (description.position?.type === "deberta") description.scale ??= Number(tensors.q.shape.at(-1)) ** -0.5;
  /** @param {Stored} tensor */
  const toleranceOf = ({ type }) => Number(metadata.tolerance ?? (type ? { f16: 2e-3, bf16: 1.6e-2 }[type] : 5e-5));
  return { description, tensors, toleranceOf };
}
