// Gives each record a bit for each block of keys, set if its list names the block. A thread takes one entry.

{% include "band/rows.wgsl" %}
{% include "selection/given.wgsl" %}
{{ param("mark_words: u32") }}

@group(0) @binding({{ binding.selection }}) var<storage, read_write> selection: array<atomic<u32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let record = thread_index(invocation) / params.list_length;
    if record < params.records {
        let block = given_entry(given_list(row_of_record(record)), thread_index(invocation) % params.list_length);
        if block / 32u < params.mark_words {
            atomicOr(&selection[record * params.mark_words + block / 32u], 1u << (block % 32u));
        }
    }
}
