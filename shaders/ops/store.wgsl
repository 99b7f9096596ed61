// Takes projected heads to where attention reads them. On the way, queries and keys may be normed and
// rotated, and keys and values may be quantised. A thread takes `THREAD_QUADS` quads of one head.

{% include "runtime/tensors.wgsl" %}
{% if rotates %}
  {% include "ops/turning.wgsl" %}
{% endif %}
{% if "notes" in binding %}
  {% include "ops/cache/ledger.wgsl" %}
{% endif %}
// Of the pool's entries that are bound.
{{ param("first_entry: u32") }}
// The strides of the pool's scales.
{{ param("scale_steps: vec4u") }}
{{ param("rows: u32") }}
{{ param("row_threads: u32") }}
{{ param("epsilon: f32") }}
// The quad of `table` at which its rows start. Each has a `Row`, and then a quad for each axis, with
// its position there and the mark that it follows.
{{ param("first_row: u32") }}

@group(0) @binding({{ binding.table }}) var<storage, read> table: array<vec4u>;

const THREAD_QUADS = {{ thread_quads }}u;
const NO_SLOT = 0xffffffffu;

struct Row {
    item: u32,
    row: u32,
    // The item or page of a cache.
    entry: u32,
    slot: u32,
}

fn position_on(at: u32, axis: u32) -> vec2u {
    return table[at + 1u + axis].xy;
}

fn inverse_root_mean_square(start: u32, size: u32) -> f32 {
    var squares = vec4f();
    for (var quad = 0u; quad < quads_of(size); quad++) {
        let values = input_quad(start, quad, size);
        squares = fma(values, values, squares);
    }
    return inverseSqrt(dot(squares, vec4f(1.0)) / f32(size) + params.epsilon);
}

// From the bits of the largest size: the least bf16 at which that is at most 127, allowing for an
// inexact division. Infinity gives NaN.
fn scale_for(largest: u32) -> f32 {
    let rounded_up = (bitcast<u32>(bitcast<f32>(largest) / 127.0) + 0xfff0u) & 0xffff0000u;
    return bitcast<f32>(select(max(rounded_up, 0x00800000u), largest | 0x00400000u, largest >= 0x7f800000u));
}

// The word's other half belongs to another thread.
fn store_scale(at: u32, scale: f32) {
    let half = 0xffffu << (at % 2u * 16u);
    atomicAnd(&notes[at / 2u], ~half);
    atomicOr(&notes[at / 2u], pack_bf16(vec2f(scale)) & half);
}

{% for role in roles %}
{% set is_normed, is_scaled = (role ~ "_norm") in binding, role in scaled %}
// Where its first head starts in a row of the input, the distance between heads, and their number and size.
{{ param(role ~ "_heads: vec4u") }}
{{ param(role ~ "_first_scale: u32") }}

fn {{ role }}_columns(start: u32, columns: vec4u, factor: f32) -> vec4f {
    let at = start + columns * params.input_strides.w;
    let values = vec4f({% for n in range(4) %}input_scalar(at[{{ n }}]), {% endfor %});
  {% if is_normed %}
    return values * factor * vec4f({% for n in range(4) %}{{ role }}_norm_scalar({{ role }}_norm_at(vec4u(0u, 0u, 0u, columns[{{ n }}]))), {% endfor %});
  {% else %}
    return values;
  {% endif %}
}

fn fill_{{ role }}(row: Row, at: u32, head: u32, piece: u32, is_spoiled: bool) {
    let size = params.{{ role }}_heads.w;
    let start = input_at(vec4u(row.item, 0u, row.row, 0u)) + params.{{ role }}_heads.x + head * params.{{ role }}_heads.y;
    let factor = {{ "inverse_root_mean_square(start, size)" if is_normed else "1.0" }};
    var quads = array<vec4f, THREAD_QUADS>();
    var largest = vec4u();
    for (var n = 0u; n < THREAD_QUADS; n++) {
        let quad = piece * THREAD_QUADS + n;
        let columns = 4u * quad + vec4u(0u, 1u, 2u, 3u);
        var values = {{ role }}_columns(start, min(columns, vec4u(size - 1u)), factor);
  {% if rotates and role != "v" %}
        values = turned(values, {{ role }}_columns(start, partners_of(quad), factor), quad, at);
  {% endif %}
        quads[n] = select(vec4f(), values, columns < vec4u(size));
        largest = max(largest, bitcast<vec4u>(quads[n]) & vec4u(0x7fffffffu));
    }
    let index = {{ "vec4u(row.item, head, row.row, 0u)" if role == "q" else "vec4u(row.entry, head, row.slot, 0u)" }};
  {% if is_scaled %}
    let scale = scale_for(max(max(largest.x, largest.y), max(largest.z, largest.w)));
    store_scale(params.{{ role }}_first_scale + dot(index, params.scale_steps) + piece, scale);
  {% endif %}
    for (var n = 0u; n < THREAD_QUADS; n++) {
        let stored = {{ "clamp(round(quads[n] / scale), vec4f(-127.0), vec4f(127.0))" if is_scaled else "nans_if(is_spoiled, quads[n])" if role == "q" else "quads[n]" }};
        {{ role }}_store_quad({{ role }}_at(index), piece * THREAD_QUADS + n, size, stored);
    }
}

{% endfor %}
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let index = thread_index(invocation) / params.row_threads;
    if index >= params.rows {
        return;
    }
    let at = params.first_row + {{ 1 + axes }}u * index;
    let words = table[at];
    let row = Row(words.x, words.y, words.z, words.w);
    let is_spoiled = {{ "!is_sound(table[at + 1u].zw)" if "notes" in binding else "false" }};
    let is_kept = !is_spoiled & (row.slot != NO_SLOT);
    // Once it has passed its own part, this wraps round to a number past all others.
    var thread = thread_index(invocation) - index * params.row_threads;
{% if "notes" in binding %}
    if is_kept & (thread == 0u) {
        sign_entry(params.first_entry + row.entry);
    }
{% endif %}
{% for role in roles %}
    let {{ role }}_pieces = (quads_of(params.{{ role }}_heads.w) + THREAD_QUADS - 1u) / THREAD_QUADS;
    if (thread < params.{{ role }}_heads.z * {{ role }}_pieces){{ "" if role == "q" else " & is_kept" }} {
        fill_{{ role }}(row, at, thread / {{ role }}_pieces, thread % {{ role }}_pieces, is_spoiled);
    }
    thread -= params.{{ role }}_heads.z * {{ role }}_pieces;
{% endfor %}
}
