// The package's whole interface. The JavaScript is checked against it.

/** Makes an engine on your device. The first call loads the WebAssembly. */
export function createEngine(device: GPUDevice, options?: EngineOptions): Promise<Engine>;

/** The output as the CPU computes it, in 64-bit floats: for all query rows, or for those of `rows`. */
export function reference(
  description: Description,
  arrays: Arrays,
  options?: CheckOptions & { rows?: Counts },
): Promise<Float64Array>;

/** For one item and head, row by row: 1 for each pair that the pattern, `causal` and the lengths show. */
export function visiblePairs(
  description: Description,
  arrays: Arrays,
  options?: CheckOptions & { item?: number; head?: number },
): Promise<Uint8Array>;

/** Why a call was refused or failed. A refused call has recorded nothing and changed nothing. */
export class AttentionError extends Error {
  constructor(kind: ErrorKind, message: string, argument?: string, options?: ErrorOptions);
  readonly kind: ErrorKind;
  /** The argument that was wrong, if one was. */
  readonly argument: string | undefined;
}

export type ErrorKind = "value" | "shape" | "type" | "buffer" | "presence" | "limit" | "order" | "device" | "load";

export type WasmSource = string | URL | Response | BufferSource | WebAssembly.Module;

export interface EngineOptions {
  /** `"gpu"` runs a GPU's kernels on a software adapter too. */
  tiling?: "auto" | "gpu" | "cpu";
  /** The most multiply-adds that `run` and `attend` put into one submission. */
  sliceBudget?: number;
  /** The file `wgpu-attention/core.wasm`, if it is not beside the package's JavaScript. */
  wasm?: WasmSource;
}

export interface CheckOptions {
  /** The same for `wgpu-attention/checks.wasm`, which loads when a call first needs it. */
  wasm?: WasmSource;
}

/** What to compute, as in a case file. */
export interface Description {
  /** The default is `1 / sqrt(D)`. DeBERTa's scheme has none. */
  scale?: number;
  causal?: boolean;
  query_offset?: number;
  softcap?: number;
  /** A call's own `seed` replaces this one. */
  dropout?: { rate: number; seed?: number | bigint };
  position?: Position;
  /** One part, or the union of several. */
  pattern?: Part | readonly Part[];
  /** The bodies of your own WGSL functions. */
  custom?: { score?: string; derivative?: string; visible?: string };
}

export type Position =
  | { type: "none" | "alibi" }
  | { type: "t5"; bidirectional: boolean; max_distance: number }
  | { type: "shaw" | "xl"; left: number; right: number }
  | { type: "grid"; shape: Counts }
  | { type: "deberta"; max_distance?: number };

export type Part =
  | { type: "window"; left: number; right: number; dilation?: number }
  | { type: "neighbourhood"; shape?: Counts; size: Counts; dilation?: Counts }
  | { type: "chunks"; shape?: Counts; size: Counts; shift?: readonly number[]; before?: Counts; after?: Counts }
  | { type: "keys"; first: number; count: number }
  | { type: "global"; tokens?: Counts }
  | { type: "random"; count: number; seed: number | bigint; block?: number }
  | { type: "blocks"; size: number }
  | { type: "mask" }
  | { type: "selected"; rows?: number; block?: number };

export type Counts = readonly number[] | Uint32Array | Int32Array;

export type ElementType = "f32" | "f16" | "bf16" | "i32" | "u32" | "i8" | "u8";

/** Where a tensor's elements lie. Strides and the offset count elements. */
export interface Layout {
  shape: Counts;
  /** The default is `"f32"`. */
  type?: ElementType;
  strides?: Counts;
  offset?: number;
}

/** A view of a buffer that has the usage `STORAGE`. */
export interface Tensor extends Layout {
  buffer: GPUBuffer;
}

/** A tensor in a new buffer, which is yours to destroy. */
export interface OwnedTensor extends Tensor, Destroyable {
  shape: number[];
  type: ElementType;
}

export type Elements = ArrayBufferView | readonly number[] | readonly bigint[] | readonly boolean[];

/** Elements in row-major order. Bare elements have one axis. A `Uint16Array` may hold f16 or bf16. */
export type HostArray = Elements | { data: Elements; shape: Counts; type?: ElementType };

export interface Result {
  data: Float32Array;
  shape: number[];
}

/** Arrays by their names in case files, and the seed of dropout. */
export interface Arrays {
  seed?: number | bigint;
  [name: string]: HostArray | number | bigint | undefined;
}

/**
 * A call's tensors by their names in case files, with `output`, `lse`, `statistics` and `weights`. Lengths, starts,
 * `segment_ids`, `global_mask`, `mask`, `block_mask` and `alibi_slopes` must be arrays of the host.
 */
export interface Tensors<T = Tensor> {
  /** Chooses which weights dropout drops. */
  seed?: number | bigint;
  /** The call attends to its keys, after appending `k` and `v` if it has them. */
  cache?: KvCache | PagedCache;
  /** Of a `PagedCache`. The default is 0. */
  layer?: number;
  /** For a `KvCache`: appends only the last `counts[b]` rows of item `b`. */
  counts?: Counts;
  [name: string]: T | HostArray | KvCache | PagedCache | number | bigint | undefined;
}

/** `grad_output`, perhaps `grad_lse`, and a `grad_NAME` to write for each input that needs one. */
export interface Gradients {
  grad_output: Tensor;
  [name: `grad_${string}`]: Tensor | undefined;
}

export interface Destroyable extends Disposable {
  /** Frees its memory at once. As with a `GPUBuffer`, first submit what uses it. */
  destroy(): void;
}

export interface PlanOptions {
  /** Only `"staged"` can write weights. The default chooses. */
  kernel?: "auto" | "fused" | "staged";
}

export interface RunOptions {
  /** Ends the call with the signal's reason. The device still ends the slice that it has. */
  signal?: AbortSignal;
  /** Gets the share of a pass that is done, from 0 to 1. */
  onProgress?: (share: number) => void;
}

export interface Encoded {
  /** Rejects if a buffer of the call has been destroyed or the device is lost. It asks only when read. */
  readonly accepted: Promise<void>;
}

export interface Forward {
  /** For the backward pass, if the call wrote `statistics`. */
  readonly saved?: Saved;
}

export interface Attended {
  output: Result;
  lse?: Result;
  weights?: Result;
  /** By the names of their inputs, if there was a `grad_output`. */
  gradients?: Record<string, Result>;
}

export interface Verdict {
  kernel: string;
  problem: string;
  /** The largest difference from the reference, if there was a result. */
  error?: number;
  /** What went wrong, if anything did. */
  fault?: string;
}

export interface Engine extends Destroyable {
  readonly device: GPUDevice;
  /** Uploads the arrays, runs the call, and reads the results back. */
  attend(
    description: Description,
    arrays: Arrays,
    options?: PlanOptions & RunOptions & { lse?: boolean; weights?: boolean },
  ): Promise<Attended>;
  /** Checks a call and compiles its shaders on another thread. The tensors need no buffers yet. */
  plan(description: Description, tensors: Tensors<Layout>, options?: PlanOptions): Promise<Plan>;
  /** The same for a backward pass, from the forward pass's tensors and the gradients. */
  planBackward(description: Description, tensors: Tensors<Layout>): Promise<BackwardPlan>;
  /** Fills `tensors.selected` with the best keys or blocks for the description's selected part. */
  select(
    encoder: GPUCommandEncoder,
    description: Description,
    tensors: Tensors,
    by: "scores" | "indexer" | "mean_keys" | "key_bounds",
  ): Encoded;
  createKvCache(shape: CacheShape & { ring?: boolean }): Promise<KvCache>;
  createPagedCache(shape: CacheShape & Paging): Promise<PagedCache>;
  /** A tensor of zeros. */
  allocate(layout: Layout): OwnedTensor;
  upload(array: HostArray): OwnedTensor;
  /** Reads floats as f32 and integers exactly, after all that has been submitted. It needs `COPY_SRC`. */
  download(tensor: Tensor): Promise<Float32Array | Float64Array>;
  /** Runs every kernel against the reference, which can take minutes. */
  check(options?: CheckOptions & { signal?: AbortSignal; onVerdict?: (verdict: Verdict) => void }): Promise<Verdict[]>;
  /** The f32 operations a second of a shader that only multiplies and adds. */
  peakFlops(options?: CheckOptions): Promise<number>;
}

/** Each call brings its own buffers, strides and lengths. Types and head sizes stay as planned. */
export interface Plan extends Destroyable {
  /** The families of the kernels that run at the latest lengths. */
  readonly tiles: string[];
  /** Adds the call to your encoder. It does not submit, wait or compile. */
  encode(encoder: GPUCommandEncoder, tensors: Tensors): Encoded & Forward;
  /** Submits the call in slices that no watchdog ends, and waits for them. */
  run(tensors: Tensors, options?: RunOptions): Promise<Forward>;
}

export interface BackwardOptions {
  /** Adds to what the gradients hold. */
  accumulate?: boolean;
}

export interface BackwardPlan extends Destroyable {
  encode(encoder: GPUCommandEncoder, saved: Saved, gradients: Gradients, options?: BackwardOptions): Encoded;
  run(saved: Saved, gradients: Gradients, options?: BackwardOptions & RunOptions): Promise<void>;
}

/** Names all that a forward pass read and wrote. It copies no tensor, so leave those as they are. */
export interface Saved extends Destroyable {}

export interface CacheShape {
  /** The items of a `KvCache`, or the most sequences of a `PagedCache`. */
  batch: number;
  keyHeads: number;
  /** The most keys of one item or sequence. */
  capacity: number;
  headSize: number;
  valueSize?: number;
  type?: "f32" | "f16" | "bf16" | "i8";
  /** Each value is the first `valueSize` columns of its key. Append the keys as `k` and as `v`. */
  latent?: boolean;
}

export interface Paging {
  pages: number;
  pageSize: number;
  layers?: number;
  /** Frees the pages that lie more than so many keys back, but for those of the `firstKeys`. */
  window?: number;
  firstKeys?: number;
  /** Keeps so many more keys behind the window, so that drafts can be taken back. */
  drafts?: number;
}

export interface Cache extends Destroyable {
  readonly bytes: number;
  /** Appends keys and values with no attention. */
  append(encoder: GPUCommandEncoder, tensors: { k: Tensor; v: Tensor; layer?: number; counts?: Counts }): Encoded;
}

/** One layer's keys and values for a fixed batch. */
export interface KvCache extends Cache {
  readonly lengths: number[];
  /** One length serves all items. */
  truncate(lengths: number | Counts): void;
  reset(): void;
}

/** The keys and values of all layers, for sequences that come and go. A sequence is a number. */
export interface PagedCache extends Cache {
  readonly freePages: number;
  add(): number;
  /** Starts a copy, which shares its pages until one of the two writes. */
  fork(sequence: number): number;
  remove(sequence: number): void;
  length(sequence: number): number;
  truncate(sequence: number, length: number): void;
  /** Makes each `sequences[i]` a copy of what `sequences[parents[i]]` was. */
  reorder(sequences: Counts, parents: Counts): void;
  /** Starts a step with so many new tokens of each sequence. Its rows are those tokens, in this order. */
  begin(counts: Iterable<readonly [sequence: number, tokens: number]>): void;
  /** Of the draft tokens from `firstDraft` on, keeps those that `path` lists. */
  keepPath(encoder: GPUCommandEncoder, sequence: number, firstDraft: number, path: Counts): void;
  /** A sequence as the bytes of a file. Wait for them before you use the cache again. */
  save(sequence: number): Promise<Uint8Array>;
  load(bytes: Uint8Array): Promise<number>;
}
