// The fused kernel for software drivers, where a workgroup is the eight lanes of a SIMD register.
//
// A load costs as much as a hundred multiply-adds there, and a loop over a local array costs more.
// So each thread holds its rows' queries and outputs in unrolled variables, and loads only keys
// and values. Either the lanes divide one task's rows, or each lane has a task of its own.

{% include "common/task.wgsl" %}
{% set rows, keys = range(thread_rows), range(step_keys) %}
{% set lanes_a_key = 8 // step_keys %}

{# Defines `<tensor><key>_<quad>` for each key. Lanes that share load one quad each, and pass it round. #}
{% macro load_quad(tensor, quad) %}
  {% if shares_loads %}
    {% set turn = quad % lanes_a_key %}
    {% if turn == 0 %}
        let own_{{ tensor }}{{ quad }} = {{ tensor }}_quad(own.{{ tensor }}_row, {{ quad }}u + lane / STEP_KEYS, own.{{ tensor }}_size);
    {% endif %}
    {% for c in keys %}
        let {{ tensor }}{{ c }}_{{ quad }} = subgroupShuffle(own_{{ tensor }}{{ quad - turn }}, {{ turn * step_keys + c }}u);
    {% endfor %}
  {% else %}
    {% for c in keys %}
        let {{ tensor }}{{ c }}_{{ quad }} = {{ tensor }}_quad(source{{ c }}.{{ tensor }}_row, {{ quad }}u, source{{ c }}.{{ tensor }}_size);
    {% endfor %}
  {% endif %}
{% endmacro %}

// Where a key and its value are stored. Their sizes are 0 for padding.
struct Source {
    k_row: u32,
    v_row: u32,
    k_size: u32,
    v_size: u32,
}

fn source_of(key_head: vec4u, key: Key) -> Source {
    let index = vec4u(key_head.xy, key.slot, 0u);
    let presence = u32(is_present(key_head.x, key.slot));
    return Source(k_at(index), v_at(index), presence * params.head_size, presence * params.value_size);
}

@compute @workgroup_size(8)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin({{ "subgroup_invocation_id" if shares_loads else "local_invocation_index" }}) lane: u32,
) {
{% if row_threads == 1 %}
    let task_index = (dispatch.first_workgroup + workgroup.x) * 8u + lane;
    if task_index >= params.table_length * (params.records / params.entries) {
        return;
    }
    let first_row = 0u;
{% else %}
    let task_index = dispatch.first_workgroup + workgroup.x;
    let first_row = lane * {{ thread_rows }}u;
{% endif %}
    let task = task_of(task_index);

{% for r in rows %}
    let row{{ r }} = task_row(task, first_row + {{ r }}u);
    let slope{{ r }} = slope_of(row{{ r }});
    let ends{{ r }} = vec2f(position_term(row{{ r }}, params.lowest), position_term(row{{ r }}, params.highest));
    var softmax{{ r }} = empty_softmax();
  {% for d in range(head_quads) %}
    let q{{ r }}_{{ d }} = query_quad(row{{ r }}, {{ d }}u);
  {% endfor %}
  {% for d in range(value_quads) %}
    var output{{ r }}_{{ d }} = vec4f();
  {% endfor %}
{% endfor %}
    let key_head = key_head_index(row0);

    var cursor = Cursor(task.first_run, 0u);
    for (var done = 0u; done < task.steps; done++) {
        let step = next_step(task, &cursor);
        let mask = mask_from(step, first_row);
{% if shares_loads %}
        let own = source_of(key_head, key_of(task, step, lane % STEP_KEYS));
{% endif %}
{% for c in keys %}
        let key{{ c }} = key_of(task, step, {{ c }}u);
  {% if shares_loads %}
        let is_present{{ c }} = subgroupShuffle(own.k_size, {{ c }}u) > 0u;
  {% else %}
        let source{{ c }} = source_of(key_head, key{{ c }});
        let is_present{{ c }} = source{{ c }}.k_size > 0u;
  {% endif %}
{% endfor %}

{% for d in range(head_quads) %}
{{ load_quad("k", d) -}}
  {% for r in rows %}
    {% for c in keys %}
        {{ "var " if d == 0 else "" }}product{{ r }}_{{ c }} {{ "=" if d == 0 else "+=" }} dot(q{{ r }}_{{ d }}, k{{ c }}_{{ d }});
    {% endfor %}
  {% endfor %}
{% endfor %}

        // Most steps lie beyond one end of the position tables, where the term is constant.
        var is_near = false;
{% for r in rows %}
        let is_left{{ r }} = distance_of(row{{ r }}, key{{ step_keys - 1 }}.position) <= params.lowest;
        is_near |= !is_left{{ r }} & (distance_of(row{{ r }}, key0.position) < params.highest);
  {% for c in keys %}
        var term{{ r }}_{{ c }} = select(ends{{ r }}.y, ends{{ r }}.x, is_left{{ r }});
  {% endfor %}
{% endfor %}
        if is_near {
{% for r in rows %}
  {% for c in keys %}
            term{{ r }}_{{ c }} = position_term(row{{ r }}, distance_of(row{{ r }}, key{{ c }}.position));
  {% endfor %}
{% endfor %}
        }

{% for r in rows %}
        var peak{{ r }} = softmax{{ r }}.peak;
  {% for c in keys %}
        let is_visible{{ r }}_{{ c }} = is_set(mask, {{ r * step_keys + c }}u) & is_present{{ c }};
        let score{{ r }}_{{ c }} = score_of(row{{ r }}, key{{ c }}, product{{ r }}_{{ c }}, term{{ r }}_{{ c }}, is_visible{{ r }}_{{ c }});
        peak{{ r }} = higher(slope{{ r }}, score{{ r }}_{{ c }}, peak{{ r }});
  {% endfor %}
        let decay{{ r }} = exp(lead(slope{{ r }}, softmax{{ r }}.peak, peak{{ r }}));
        softmax{{ r }} = Softmax(peak{{ r }}, softmax{{ r }}.sums * decay{{ r }});
  {% for c in keys %}
        let weight{{ r }}_{{ c }} = exp(lead(slope{{ r }}, score{{ r }}_{{ c }}, peak{{ r }}));
        softmax{{ r }}.sums += sums_of(weight{{ r }}_{{ c }}, score{{ r }}_{{ c }});
  {% endfor %}
{% endfor %}
        if is_near {
{% for r in rows %}
  {% for c in keys %}
            keep_score(row{{ r }}, score{{ r }}_{{ c }});
  {% endfor %}
{% endfor %}
        }

{% for d in range(value_quads) %}
{{ load_quad("v", d) -}}
  {% for r in rows %}
        output{{ r }}_{{ d }} = output{{ r }}_{{ d }} * decay{{ r }}{% for c in keys %} + weight{{ r }}_{{ c }} * v{{ c }}_{{ d }}{% endfor %};
  {% endfor %}
{% endfor %}
    }

{% for r in rows %}
    if first_row + {{ r }}u < task.rows {
        let partial = partial_at(task.part, row{{ r }}.record);
        store_softmax(partial, softmax{{ r }});
  {% for d in range(value_quads) %}
        store_values(partial, {{ d }}u, output{{ r }}_{{ d }});
  {% endfor %}
    }
{% endfor %}
}
