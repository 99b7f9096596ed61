// Moves whole slots of a paged pool as they are stored: within the pool, out of it, or into it.
//
// A slot's record for one head is its key, its value and their scales, each in whole words.

{% include "runtime/tensors.wgsl" %}
{% include "ops/cache/ledger.wgsl" %}
// The mark of the keys before the moved ones.
{{ param("follows: vec4u") }}
// The words of a key, of a value, of their scales, and of all three.
{{ param("record: vec4u") }}
{{ param("moves: u32") }}
{{ param("heads: u32") }}
{{ param("page_size: u32") }}

// For each move: the page and the slot to read, and those to write.
@group(0) @binding({{ binding.table }}) var<storage, read> table: array<vec4u>;
{% for name in ["keys", "values"] + (["records"] if "records" in binding else []) %}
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
{% if pass != "pack" %}
    if !is_sound(params.follows.xy) {
        return;
    }
    if word == 0u {
        {{ "sign_entry(slots.z)" if pass == "unpack" else "sign_pool()" }};
    }
{% endif %}
{% for name in ["keys", "values", "notes"] %}
  {% set words = "params.record[" ~ loop.index0 ~ "]" %}
    if word < {{ words }} {
        let at = vec2u(source, destination) * {{ words }} + word;
        let moved = {{ "records[thread]" if pass == "unpack" else "note(at.x)" if name == "notes" else name ~ "[at.x]" }};
  {% if pass == "pack" %}
        records[thread] = moved;
  {% elif name == "notes" %}
        atomicStore(&notes[at.y], moved);
  {% else %}
        {{ name }}[at.y] = moved;
  {% endif %}
    }
    word -= {{ words }};
{% endfor %}
}
