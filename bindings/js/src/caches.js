// Flat and paged caches.

import * as core from "../wasm/js_core.js";
import { check, count, counts, flag, withOnly, word } from "./arguments.js";
import { encoded, given, present } from "./call.js";
import { connectionOf, coreOf, Held } from "./lifetime.js";

/** @import * as Api from "./api.js" */
/** @import { Connection } from "./lifetime.js" */

/** @typedef {Record<string, number | boolean | string>} Sizes */

const SIZES = ["batch", "keyHeads", "capacity", "headSize", "valueSize"];
const PAGING = ["pages", "pageSize", "layers", "window", "firstKeys", "drafts"];

/**
 * @param {Connection} connection
 * @param {Api.CacheShape & { ring?: boolean }} shape
 * @param {boolean} isPaged
 */
export function allocateCache(connection, shape, isPaged) {
  const known = [...SIZES, "type", "latent", ...(isPaged ? PAGING : ["ring"])];
  const { type = "f32", latent, ring, ...rest } = withOnly(shape, "shape", known);
  const sizes = Object.fromEntries(present(rest).map(([name, size]) => [name, count(size, name)]));
  check(!("firstKeys" in sizes) || "window" in sizes, "window", "one beside firstKeys", undefined);
  const others = { type: word(type, "type"), latent: flag(latent, "latent"), ring: flag(ring, "ring") };
  return connection.core.cache({ ...sizes, ...others }, isPaged);
}

/** @param {Cache} cache */
const ownCore = (cache) => coreOf(cache, core.Cache, "cache", connectionOf(cache));

/** @implements {Api.Cache} */
class Cache extends Held {
  get bytes() {
    return ownCore(this).bytes();
  }

  /** @type {Api.Cache["append"]} */
  append(encoder, tensors) {
    const connection = connectionOf(this);
    return encoded(connection, encoder, () => {
      const own = withOnly(tensors, "tensors", ["k", "v", "layer", "counts"]);
      const { call, buffers } = given(connection, undefined, { ...own, cache: this });
      return { work: connection.core.append(call), buffers };
    });
  }
}

/** @implements {Api.KvCache} */
export class KvCache extends Cache {
  get lengths() {
    return Array.from(ownCore(this).lengths(), Number);
  }

  /** @type {Api.KvCache["truncate"]} */
  truncate(lengths) {
    const list = counts(typeof lengths === "number" ? [lengths] : lengths, "lengths");
    ownCore(this).truncateItems(BigUint64Array.from(list, BigInt));
  }

  reset() {
    ownCore(this).reset();
  }
}

/** @implements {Api.PagedCache} */
export class PagedCache extends Cache {
  get freePages() {
    return ownCore(this).freePages();
  }

  add() {
    return ownCore(this).add();
  }

  /** @type {Api.PagedCache["fork"]} */
  fork(sequence) {
    return ownCore(this).fork(count(sequence, "sequence"));
  }

  /** @type {Api.PagedCache["remove"]} */
  remove(sequence) {
    ownCore(this).remove(count(sequence, "sequence"));
  }

  /** @type {Api.PagedCache["length"]} */
  length(sequence) {
    return ownCore(this).length(count(sequence, "sequence"));
  }

  /** @type {Api.PagedCache["truncate"]} */
  truncate(sequence, length) {
    ownCore(this).truncate(count(sequence, "sequence"), count(length, "length"));
  }

  /** @type {Api.PagedCache["reorder"]} */
  reorder(sequences, parents) {
    ownCore(this).reorder(counts(sequences, "sequences"), counts(parents, "parents"));
  }

  /** @type {Api.PagedCache["begin"]} */
  begin(tokens) {
    check(Symbol.iterator in Object(tokens), "counts", "pairs of a sequence and a count", tokens);
    const pairs = Array.from(tokens, (pair, index) => counts(pair, `counts[${index}]`));
    check(pairs.every(({ length }) => length === 2), "counts", "pairs of a sequence and a count", tokens);
    ownCore(this).begin(Uint32Array.from(pairs, ([sequence]) => sequence), Uint32Array.from(pairs, ([, rows]) => rows));
  }

  /** @type {Api.PagedCache["keepPath"]} */
  keepPath(encoder, sequence, firstDraft, path) {
    encoded(connectionOf(this), encoder, () => ({
      work: ownCore(this).keepPath(count(sequence, "sequence"), count(firstDraft, "firstDraft"), counts(path, "path")),
      buffers: [],
    }));
  }

  /** @type {Api.PagedCache["save"]} */
  async save(sequence) {
    return ownCore(this).save(count(sequence, "sequence"));
  }

  /** @type {Api.PagedCache["load"]} */
  async load(bytes) {
    check(bytes instanceof Uint8Array, "bytes", "a Uint8Array", bytes);
    return ownCore(this).load(connectionOf(this).core, bytes);
  }
}
