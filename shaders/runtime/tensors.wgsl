// Declares the shader's tensors, each with functions that hide its element type and strides.
// A quad is four neighbours on the last axis. Those past `size` read as zero and are not written.
// `<name>_words` gives a quad of a 16-bit type as it is stored.

{% include "runtime/quads.wgsl" %}
{% include "runtime/halves.wgsl" %}
{% include "runtime/finite.wgsl" %}

// Each fragment declares the parameters that it reads, and `Params` is made of those in use.
@group(0) @binding(0) var<uniform> params: Params;

// Grids are cut to fit the device's limit and the budget of a slice.
{{ param("first_workgroup: u32") }}

// The workgroup size of shaders whose threads do not cooperate.
const THREADS = {{ plain_threads }}u;

fn thread_index(invocation: vec3u) -> u32 {
    return params.first_workgroup * THREADS + invocation.x;
}

fn quads_of(size: u32) -> u32 {
    return (size + 3u) / 4u;
}

// As a size, where the quad is known to be inside. Compilers then drop the test.
const UNBOUNDED = 0xffffffffu;

fn is_within(quad: u32, size: u32) -> bool {
    return (size == UNBOUNDED) | (4u * quad < size);
}

fn unpack_i8(word: u32) -> vec4f {
    return vec4f(bitcast<vec4i>(vec4u(word) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u));
}

// For whole numbers from -128 to 127.
fn pack_i8(numbers: vec4f) -> u32 {
    let bytes = (bitcast<vec4u>(vec4i(numbers)) & vec4u(0xffu)) << vec4u(0u, 8u, 16u, 24u);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

{% for tensor in tensors %}
{% set name, element = tensor.name, tensor.element %}
{% set is_half = element in ["f16", "bf16"] %}
{% if tensor.in_quads and tensor.writable %}
{% set word = "vec2u" if is_half else "u32" if element == "i8" else "vec4f" %}
{% elif tensor.in_quads %}
{% set word = "HalfQuad" if is_half else "u32" if element == "i8" else "Quad" %}
{% else %}
{% set word = "f32" if element == "f32" else "atomic<u32>" if tensor.writable else "u32" %}
{% endif %}

@group(0) @binding({{ binding[name] }})
var<storage, {{ "read_write" if tensor.writable else "read" }}> {{ name }}: array<{{ word }}>;
{{ param(name ~ "_strides: vec4u") }}
{{ param(name ~ "_offset: u32") }}

fn {{ name }}_at(index: vec4u) -> u32 {
    return params.{{ name }}_offset + dot(index, params.{{ name }}_strides);
}
{% if tensor.writable and tensor.in_quads %}

  {% if element != "i8" %}
// What a quad that is about to be stored holds.
fn {{ name }}_before(row: u32, quad: u32, size: u32) -> vec4f {
    let stored = {{ name }}[row / 4u + min(quad, size / 4u - 1u)];
    return {{ "vec4f(unpack_" ~ element ~ "(stored.x), unpack_" ~ element ~ "(stored.y))" if is_half else "stored" }};
}

  {% endif %}
fn {{ name }}_store_quad(row: u32, quad: u32, size: u32, value: vec4f) {
    if 4u * quad < size {
    {% if is_half %}
        {{ name }}[row / 4u + quad] = vec2u(pack_{{ element }}(value.xy), pack_{{ element }}(value.zw));
        {% elif element == "i8" %}
        {{ name }}[row / 4u + quad] = pack_i8(value);
    {% else %}
        {{ name }}[row / 4u + quad] = value;
    {% endif %}
    }
}
{% elif tensor.writable %}

fn {{ name }}_store(at: u32, value: f32) {
    {% if is_half %}
    // The word's other half belongs to another thread, or lies outside the tensor.
    let half = 0xffffu << (at % 2u * 16u);
    atomicAnd(&{{ name }}[at / 2u], ~half);
    atomicOr(&{{ name }}[at / 2u], pack_{{ element }}(vec2f(value)) & half);
    {% elif element == "i8" %}
    let byte = 0xffu << (at % 4u * 8u);
    atomicAnd(&{{ name }}[at / 4u], ~byte);
    atomicOr(&{{ name }}[at / 4u], pack_i8(vec4f(value)) & byte);
    {% else %}
    {{ name }}[at] = value;
    {% endif %}
}

fn {{ name }}_store_quad(row: u32, quad: u32, size: u32, value: vec4f) {
    {% for n in range(4) %}
    if 4u * quad + {{ n }}u < size {
        {{ name }}_store(row + (4u * quad + {{ n }}u) * params.{{ name }}_strides.w, value[{{ n }}]);
    }
    {% endfor %}
}

fn {{ name }}_before(row: u32, quad: u32, size: u32) -> vec4f {
    let at = row + min(4u * quad + vec4u(0u, 1u, 2u, 3u), vec4u(size - 1u)) * params.{{ name }}_strides.w;
  {% if is_half %}
    return vec4f({% for n in range(4) %}unpack_{{ element }}(atomicLoad(&{{ name }}[at[{{ n }}] / 2u]) >> (at[{{ n }}] % 2u * 16u)).x, {% endfor %});
  {% else %}
    return vec4f({% for n in range(4) %}{{ name }}[at[{{ n }}]], {% endfor %});
  {% endif %}
}

  {% if not is_half %}
fn {{ name }}_add_quad(row: u32, quad: u32, size: u32, value: vec4f) {
    {% for n in range(4) %}
    if 4u * quad + {{ n }}u < size {
        {{ name }}[row + (4u * quad + {{ n }}u) * params.{{ name }}_strides.w] += value[{{ n }}];
    }
    {% endfor %}
}
  {% endif %}
{% elif tensor.in_quads %}

fn {{ name }}_quad(row: u32, quad: u32, size: u32) -> vec4f {
    let inside = is_within(quad, size);
    let stored = {{ name }}[row / 4u + select(0u, quad, inside)];
    {% if is_half %}
    let words = half_words_of(stored);
    return select(vec4f(), vec4f(unpack_{{ element }}(words.x), unpack_{{ element }}(words.y)), inside);
    {% elif element == "i8" %}
    return select(vec4f(), unpack_i8(stored), inside);
    {% else %}
    return select(vec4f(), bitcast<vec4f>(words_of(stored)), inside);
    {% endif %}
}
  {% if is_half %}

fn {{ name }}_words(row: u32, quad: u32, size: u32) -> vec2u {
    let inside = is_within(quad, size);
    return select(vec2u(), half_words_of({{ name }}[row / 4u + select(0u, quad, inside)]), inside);
}
  {% endif %}
{% else %}

fn {{ name }}_scalar(at: u32) -> f32 {
    {% if is_half %}
    return unpack_{{ element }}({{ name }}[at / 2u] >> (at % 2u * 16u)).x;
    {% elif element == "i8" %}
    return unpack_i8({{ name }}[at / 4u] >> (at % 4u * 8u)).x;
    {% elif element == "u8" %}
    return f32(({{ name }}[at / 4u] >> (at % 4u * 8u)) & 0xffu);
    {% elif element == "i32" %}
    return f32(bitcast<i32>({{ name }}[at]));
    {% else %}
    return f32({{ name }}[at]);
    {% endif %}
}

fn {{ name }}_quad(row: u32, quad: u32, size: u32) -> vec4f {
    let columns = 4u * quad + vec4u(0u, 1u, 2u, 3u);
    let inside = columns < vec4u(size);
    let at = row + select(vec4u(), columns, inside) * params.{{ name }}_strides.w;
    let stored = vec4f({{ name }}_scalar(at.x), {{ name }}_scalar(at.y), {{ name }}_scalar(at.z), {{ name }}_scalar(at.w));
    return select(vec4f(), stored, inside);
}
  {% if is_half %}

fn {{ name }}_words(row: u32, quad: u32, size: u32) -> vec2u {
    let columns = 4u * quad + vec4u(0u, 1u, 2u, 3u);
    let inside = columns < vec4u(size);
    let at = row + select(vec4u(), columns, inside) * params.{{ name }}_strides.w;
    let stored = vec4u({{ name }}[at.x / 2u], {{ name }}[at.y / 2u], {{ name }}[at.z / 2u], {{ name }}[at.w / 2u]);
    let halves = select(vec4u(), (stored >> (at % 2u * 16u)) & vec4u(0xffffu), inside);
    return halves.xz | (halves.yw << vec2u(16u));
}
  {% endif %}
{% endif %}
{% endfor %}
