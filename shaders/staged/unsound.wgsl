// Spoils the rows that see a value that is not finite, since the product reads such a value as 0.
// A thread takes one slot for one block of rows.

{% include "band/rows.wgsl" %}
{% include "band/strips.wgsl" %}
{% include "band/softmax.wgsl" %}
{% include "staged/pairs.wgsl" %}
{{ param("threads: u32") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    if thread_index(invocation) >= params.threads {
        return;
    }
    let slots = params.end_slot - params.first_slot;
    let block = block_of(thread_index(invocation) / slots);
    let slot = params.first_slot + thread_index(invocation) % slots;
    let source = source_of(block.map, slot, true);
    var is_sound = true;
    for (var quad = 0u; quad < quads_of(value_size()); quad++) {
        is_sound &= all(are_finite(value_quad(source, quad)));
    }
    for (var index = 0u; index < select(block.rows, 0u, is_sound); index++) {
        let row = block_row(block, index);
        if is_seen(row, slot) {
            spoil_values(partial_at(0u, row.record));
        }
    }
}
