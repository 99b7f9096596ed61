// The backward kernel for pairs that share neither row nor key with their neighbours, such as
// random ones. A workgroup takes one task, and each thread the list of one row or key.

{% include "backward/sides.wgsl" %}

{# Runs its block for each quad of a size. #}
{% macro each_quad(size) %}
        for (var quad = 0u; quad < quads_of({{ size }}); quad++) {
            {{ caller() }};
        }
{%- endmacro %}

fn add_sums(at: u32, factor: f32, vector: vec4f) {
    state[at] = quad_of(bitcast<vec4u>(fma(vec4f(factor), vector, load_sums(at))));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) line: u32) {
    let task = task_of(params.first_workgroup + workgroup.x);
    if line >= task.rows {
        return;
    }
    let own = own_of(task, line);
    let sums = line_at(task.repeat, task.part, line);
    for (var quad = 0u; quad < params.line_quads; quad++) {
        state[sums + quad] = Quad();
    }
    // In place of runs, the task has the word at which each list starts, and then the last one's end.
    let end = schedule_word(task.start.run + line + 1u);
    for (var word = schedule_word(task.start.run + line); word < end; word++) {
        let other = other_of(task, schedule_word(word));
        var product = 0.0;
        var value_product = 0.0;
{% call each_quad("head_size()") %}product += dot(own_head(own, quad), other_head(other, quad)){% endcall %}

{% call each_quad("value_size()") %}value_product += dot(own_value(own, quad), other_value(other, quad)){% endcall %}

        let sides = sides_of(own, other);
        let pair = pair_in(sides, 0.0);
        let gradients = gradients_in(sides, pair, product, value_product, true);
        keep_gradients(pair.row, pair.key, gradients);
{% if sums_heads %}
{% call each_quad("head_size()") %}add_sums(sums + quad, gradients.product, other_head(other, quad)){% endcall %}

{% endif %}
{% if sums_values %}
{% call each_quad("value_size()") %}add_sums(sums + params.later_quad + quad, gradients.weight, other_value(other, quad)){% endcall %}

{% elif tally_gradients_hooks %}
        add_sums(sums + params.later_quad, 1.0, tallies_of(pair, gradients));
{% endif %}
    }
}
