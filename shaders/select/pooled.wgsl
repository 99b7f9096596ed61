// Scores blocks by their pooled keys, in three passes. A score is the product of two pooled vectors.
//
// Either those are the sum of a list's queries and the mean of a block's keys. Or each has two halves:
// the sums of the queries' positive and negative parts, and the keys' greatest and least numbers.

{% include "select/lists.wgsl" %}
{% include "runtime/multiply.wgsl" %}
// The items and the blocks that keys are pooled for, and the columns of a pooled vector.
{{ param("pooled: vec4u") }}
{{ param("block_keys: u32") }}
{% if pass == "keys" %}

// A thread takes one quad of one block.
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let quads = quads_of(head_size());
    let quad = thread_index(invocation) % quads;
    let block = thread_index(invocation) / quads % params.pooled.y;
    let plane = thread_index(invocation) / quads / params.pooled.y;
    let item = plane / params.bound_heads.w;
    if item >= params.pooled.x {
        return;
    }
    let key_head = params.bound_heads.z + plane % params.bound_heads.w;
    let map = key_map_at(params.first_item + item, key_head * params.group);
    let first = block * params.block_keys;
    let end = min(first + params.block_keys, map.held + map.origin);
    var sum = vec4f();
    var greatest = vec4f(HIDDEN);
    var least = -greatest;
    for (var position = first; position < end; position++) {
        let key = key_quad(source_of(map, slot_of(map, position), true), quad);
        sum += key;
        greatest = max(greatest, key);
        least = min(least, key);
    }
    let line = pooled_keys_at(vec4u(map.item, key_head, block, 0u));
  {% if has_bounds %}
    pooled_keys_store_quad(line, quad, params.pooled.z, nans_if(!all(are_finite(sum)), greatest));
    pooled_keys_store_quad(line, quads + quad, params.pooled.z, least);
  {% else %}
    pooled_keys_store_quad(line, quad, params.pooled.z, sum / f32(max(end, first + 1u) - first));
  {% endif %}
}
{% elif pass == "queries" %}

fn add_to_pooled(list: List, quad: u32, sum: vec4f) {
    let line = pooled_queries_at(list.index);
    let before = select(vec4f(), pooled_queries_before(line, quad, params.pooled.z), is_begun(list));
    pooled_queries_store_quad(line, quad, params.pooled.z, before + sum);
}

// A thread takes one quad of one list.
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let quads = quads_of(head_size());
    let number = thread_index(invocation) / quads;
    let quad = thread_index(invocation) - number * quads;
    let list = list_of(min(number, params.list_count - 1u));
    let heads = heads_of(list);
    if (number >= params.list_count) | (heads.x == heads.y) {
        return;
    }
    var sum = vec4f();
    var positive = vec4f();
    for (var head = heads.x; head < heads.y; head++) {
        for (var row = list.rows.x; row < list.rows.y; row++) {
            // Only the sign of the scale can change a rank.
            let query = params.scale * q_quad(q_at(vec4u(list.index.x, head, row, 0u)), quad, head_size());
            positive += positive_part(query);
            sum += {{ "-positive_part(-query)" if has_bounds else "query" }};
        }
    }
  {% if has_bounds %}
    add_to_pooled(list, quad, positive);
  {% endif %}
    add_to_pooled(list, {{ "quads + quad" if has_bounds else "quad" }}, sum);
}
{% else %}

// A thread takes four blocks of one list.
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let number = thread_index(invocation) / quads_of(params.blocks);
    let block_quad = thread_index(invocation) - number * quads_of(params.blocks);
    let list = list_of(min(number, params.list_count - 1u));
    if (number >= params.list_count) | (4u * block_quad >= list.blocks) {
        return;
    }
    let key_head = list.index.y * params.list_heads / params.group;
  {% for c in range(4) %}
    let line{{ c }} = pooled_keys_at(vec4u(list.index.x, key_head, 4u * block_quad + {{ c }}u, 0u));
  {% endfor %}
    var sums = vec4f();
    for (var quad = 0u; quad < params.pooled.z / 4u; quad++) {
        let keys = mat4x4f({% for c in range(4) %}pooled_keys_quad(line{{ c }}, quad, UNBOUNDED), {% endfor %});
        sums = add_dots(sums, pooled_queries_quad(pooled_queries_at(list.index), quad, UNBOUNDED), keys);
    }
    scores_store_quad(scores_at(list.index), block_quad, list.blocks, sums);
}
{% endif %}
