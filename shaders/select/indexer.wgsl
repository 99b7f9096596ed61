// DeepSeek's indexer: `score = sum over heads of weight * relu(q·k)`. A thread takes four keys of one row.

{% include "select/lists.wgsl" %}
{% include "runtime/multiply.wgsl" %}
{% set at_once = range(heads_at_once) %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let number = thread_index(invocation) / quads_of(params.blocks);
    let key_quad_index = thread_index(invocation) - number * quads_of(params.blocks);
    let list = list_of(min(number, params.list_count - 1u));
    let heads = heads_of(list);
    if (number >= params.list_count) | (4u * key_quad_index >= list.blocks) | (heads.x == heads.y) {
        return;
    }
    let map = key_map_at(list.index.x, heads.x);
{% for c in range(4) %}
    let source{{ c }} = source_of(map, slot_of(map, min(4u * key_quad_index + {{ c }}u, list.blocks - 1u)), true);
{% endfor %}
    let line = scores_at(list.index);
    var sums = select(vec4f(), scores_before(line, key_quad_index, list.blocks + 3u), is_begun(list));
    for (var first = heads.x; first < heads.y; first += {{ heads_at_once }}u) {
{% for h in at_once %}
        let index{{ h }} = vec4u(list.index.x, min(first + {{ h }}u, heads.y - 1u), list.index.z, 0u);
        var products{{ h }} = vec4f();
{% endfor %}
        for (var quad = 0u; quad < quads_of(head_size()); quad++) {
            let columns = transpose(mat4x4f({% for c in range(4) %}key_quad(source{{ c }}, quad), {% endfor %}));
{% for h in at_once %}
            products{{ h }} = add_lines(products{{ h }}, q_quad(q_at(index{{ h }}), quad, head_size()), columns);
{% endfor %}
        }
{% for h in at_once %}
        let added{{ h }} = weights_scalar(weights_at(index{{ h }})) * positive_part(products{{ h }});
        sums += select(vec4f(), added{{ h }}, first + {{ h }}u < heads.y);
{% endfor %}
    }
    scores_store_quad(line, key_quad_index, list.blocks, sums);
}
