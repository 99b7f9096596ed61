// Moves whole slots of a paged pool as they are stored: within the pool, out of it, or into it.
//
// A slot's record for one head is its key, its value and their scales, each in whole words.
{% set names = ["keys", "values"] + (["scales"] if "scales" in binding else []) %}

{% include "runtime/tensors.wgsl" %}
// The words of a key, of a value, of their scales, and of all three.
{{ param("record: vec4u") }}
{{ param("moves: u32") }}
{{ param("heads: u32") }}
{{ param("page_size: u32") }}

// For each move: the page and the slot to read, and those to write.
@group(0) @binding({{ binding.table }}) var<storage, read> table: array<vec4u>;
{% for name in names + (["records"] if "records" in binding else []) %}
@group(0) @binding({{ binding[name] }})
var<storage, {{ "read_write" if writable[name] else "read" }}> {{ name }}: array<u32>;
{% endfor %}

fn line_of(slot: vec2u, head: u32) -> u32 {
    return (slot.x * params.heads + head) * params.page_size + slot.y;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let thread = thread_index(invocation);
    let record = thread / params.record.w;
    if record >= params.moves * params.heads {
        return;
    }
    let slots = table[record / params.heads];
    let source = line_of(slots.xy, record % params.heads);
    let destination = line_of(slots.zw, record % params.heads);
    // Once it has passed its own part, this wraps round to a number past all others.
    var word = thread - record * params.record.w;
{% for name in names %}
  {% set words = "params.record[" ~ loop.index0 ~ "]" %}
    if word < {{ words }} {
        let moved = {{ "records[thread]" if pass == "unpack" else name ~ "[source * " ~ words ~ " + word]" }};
        {{ "records[thread]" if pass == "pack" else name ~ "[destination * " ~ words ~ " + word]" }} = moved;
    }
    word -= {{ words }};
{% endfor %}
}
