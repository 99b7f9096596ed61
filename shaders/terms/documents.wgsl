// For each item, key head and seen slot: NaN if the value is not finite, and otherwise 0.

{{ param("taints: u32") }}
// Of the band.
{{ param("key_heads: u32") }}

fn documents_taint(map: KeyMap, slot: u32) -> f32 {
    let plane = (map.item - params.first_item) * params.key_heads + map.key_head - params.first_head / params.group;
    return table_number(params.taints + pair_cell(plane, slot));
}

{% if pass == "taints" %}
{{ param("threads: u32") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    if thread_index(invocation) >= params.threads {
        return;
    }
    let slots = params.end_slot - params.first_slot;
    let plane = thread_index(invocation) / slots;
    let slot = params.first_slot + thread_index(invocation) - plane * slots;
    let head = params.first_head + plane % params.key_heads * params.group;
    let source = source_of(key_map_of(Row(params.first_item + plane / params.key_heads, head, 0u, 0u, 0u)), slot, true);
    var is_sound = true;
    for (var quad = 0u; quad < quads_of(params.value_size); quad++) {
        is_sound &= all(is_finite(value_quad(source, quad)));
    }
    tables[params.taints + pair_cell(plane, slot)] = select(0x7fc00000u, 0u, is_sound);
}
{% endif %}
