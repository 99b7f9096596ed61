// The fused kernel for software drivers, where a workgroup is the eight lanes of a SIMD register.
//
// A load costs as much as a hundred multiply-adds there, and a loop over a local array costs more.
// So each thread holds its rows' queries and outputs in unrolled variables, and loads only keys
// and values. Either the lanes divide one task's rows, or each lane has a task of its own.

{% include "common/task.wgsl" %}
{% if adds_lists %}
{% include "common/lists.wgsl" %}
{% endif %}
{% set rows, keys = range(thread_rows), range(step_keys) %}
{% set lanes_a_key = 8 // step_keys %}
{% set quads_a_load = lanes_a_key if shares_loads else 1 %}

{# Defines `<tensor><key>_<quad>` for each key. Lanes that share load one quad each, and pass it round. #}
{% macro load(tensor, quads) %}
  {% if shares_loads %}
        let own_{{ tensor }}{{ quads[0] }} = {{ tensor }}_quad(own.{{ tensor }}_row, {{ quads[0] }}u + lane / STEP_KEYS, own.{{ tensor }}_size);
  {% endif %}
  {% for c in keys %}
    {% for d in quads %}
      {% if shares_loads %}
        let {{ tensor }}{{ c }}_{{ d }} = subgroupShuffle(own_{{ tensor }}{{ quads[0] }}, {{ loop.index0 * step_keys + c }}u);
      {% else %}
        let {{ tensor }}{{ c }}_{{ d }} = {{ tensor }}_quad(source{{ c }}.{{ tensor }}_row, {{ d }}u, source{{ c }}.{{ tensor }}_size);
      {% endif %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Runs its block for each of the thread's rows, with `turn` and `row` defined. Unrolled, the loads
   and stores in it would take long to compile, and cost time even in a branch that no lane takes.
   Mesa would unroll it too, if its bound were a constant. #}
{% macro row_by_row() %}
    var turn = 0u;
    loop {
        var row = row0;
  {% for r in rows[1:] %}
        if turn == {{ r }}u { row = row{{ r }}; }
  {% endfor %}
{{ caller() -}}
        turn++;
        if first_row + turn >= end_row { break; }
    }
{% endmacro %}

{# In `row_by_row`, copies `<name><row><suffix>` to `<name><suffix>`, or back. #}
{% macro pick(name, suffix="") %}
        var {{ name }}{{ suffix }} = {{ name }}0{{ suffix }};
  {% for r in rows[1:] %}
        if turn == {{ r }}u { {{ name }}{{ suffix }} = {{ name }}{{ r }}{{ suffix }}; }
  {% endfor %}
{% endmacro %}
{% macro put(name, suffix) %}
  {% for r in rows %}
        if turn == {{ r }}u { {{ name }}{{ r }}{{ suffix }} = {{ name }}{{ suffix }}; }
  {% endfor %}
{% endmacro %}

// Where a key and its value are stored. Their sizes are 0 for padding, and in an idle step.
struct Source {
    k_row: u32,
    v_row: u32,
    k_size: u32,
    v_size: u32,
}

fn source_of(key_head: vec4u, step: Step, key: Key) -> Source {
    let index = vec4u(key_head.xy, key.slot, 0u);
    let presence = u32(is_present(key_head.x, key.slot) & (step.keys > 0u));
    return Source(k_at(index), v_at(index), presence * params.head_size, presence * params.value_size);
}

// Mesa 26 fuses a multiply with an add only where the source does.
fn add_dot(sum: f32, a: vec4f, b: vec4f) -> f32 {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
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
    let end_row = min(first_row + {{ thread_rows }}u, task.rows);

{% for r in rows %}
    let row{{ r }} = task_row(task, first_row + {{ r }}u);
    let slope{{ r }} = slope_of(row{{ r }});
    let ends{{ r }} = vec2f(position_term(row{{ r }}, params.lowest), position_term(row{{ r }}, params.highest));
    var softmax{{ r }} = empty_softmax();
  {% for d in range(head_quads) %}
    var q{{ r }}_{{ d }} = vec4f();
  {% endfor %}
  {% for d in range(value_quads) %}
    var output{{ r }}_{{ d }} = vec4f();
  {% endfor %}
{% endfor %}
    let key_head = key_head_index(row0);
    {
{% call row_by_row() %}
  {% for d in range(head_quads) %}
        let q_{{ d }} = query_quad(row, {{ d }}u);
  {% endfor %}
  {% for d in range(head_quads) %}
{{ put("q", "_" ~ d) -}}
  {% endfor %}
{% endcall %}
    }

    var cursor = Cursor(task.first_run, 0u);
    var steps_left = task.steps;
    // With the test at the top, Mesa 22 would run the body once more, under a mask.
    loop {
        let step = next_step(task, &cursor);
        let mask = mask_from(step, first_row);
{% if shares_loads %}
        let own = source_of(key_head, step, key_of(task, step, lane % STEP_KEYS));
{% endif %}
{% for c in keys %}
        let key{{ c }} = key_of(task, step, {{ c }}u);
  {% if shares_loads %}
        let is_present{{ c }} = subgroupShuffle(own.k_size, {{ c }}u) > 0u;
  {% else %}
        let source{{ c }} = source_of(key_head, step, key{{ c }});
        let is_present{{ c }} = source{{ c }}.k_size > 0u;
  {% endif %}
{% endfor %}

{% for quads in range(head_quads) | batch(quads_a_load) %}
{{ load("k", quads) -}}
  {% for c in keys %}
    {% for r in rows %}
      {% for d in quads %}
        {% if d == 0 %}
        var product{{ r }}_{{ c }} = dot(q{{ r }}_0, k{{ c }}_0);
        {% else %}
        product{{ r }}_{{ c }} = add_dot(product{{ r }}_{{ c }}, q{{ r }}_{{ d }}, k{{ c }}_{{ d }});
        {% endif %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
{% endfor %}

{% if has_terms %}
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
  {% call row_by_row() %}
    {% for c in keys %}
        let term_{{ c }} = position_term(row, distance_of(row, key{{ c }}.position));
{{ put("term", "_" ~ c) -}}
    {% endfor %}
  {% endcall %}
        }
{% endif %}

{% for r in rows %}
        var peak{{ r }} = softmax{{ r }}.peak;
  {% for c in keys %}
    {% set term = "term" ~ r ~ "_" ~ c if has_terms else "0.0" %}
        let is_visible{{ r }}_{{ c }} = is_set(mask, {{ r * step_keys + c }}u) & is_present{{ c }};
        let score{{ r }}_{{ c }} = score_of(row{{ r }}, key{{ c }}, product{{ r }}_{{ c }}, {{ term }}, is_visible{{ r }}_{{ c }});
        peak{{ r }} = higher(slope{{ r }}, score{{ r }}_{{ c }}, peak{{ r }});
  {% endfor %}
        let decay{{ r }} = exp(lead(slope{{ r }}, softmax{{ r }}.peak, peak{{ r }}));
        softmax{{ r }} = Softmax(peak{{ r }}, softmax{{ r }}.sums * decay{{ r }});
  {% for c in keys %}
        let weight{{ r }}_{{ c }} = exp(lead(slope{{ r }}, score{{ r }}_{{ c }}, peak{{ r }}));
        softmax{{ r }}.sums += sums_of(weight{{ r }}_{{ c }}, score{{ r }}_{{ c }});
  {% endfor %}
{% endfor %}
{% if shaw_values %}
        if is_near {
  {% call row_by_row() %}
    {% for c in keys %}
{{ pick("score", "_" ~ c) -}}
        keep_score(row, Score(score_{{ c }}.value, distance_of(row, key{{ c }}.position)));
    {% endfor %}
  {% endcall %}
        }
{% endif %}

{% for quads in range(value_quads) | batch(quads_a_load) %}
{{ load("v", quads) -}}
  {% for d in quads %}
    {% for r in rows %}
        output{{ r }}_{{ d }} *= decay{{ r }};
      {% for c in keys %}
        output{{ r }}_{{ d }} = fma(vec4f(weight{{ r }}_{{ c }}), v{{ c }}_{{ d }}, output{{ r }}_{{ d }});
      {% endfor %}
    {% endfor %}
  {% endfor %}
{% endfor %}
        steps_left--;
        if steps_left == 0u { break; }
    }

{% call row_by_row() %}
{{ pick("softmax") -}}
  {% for d in range(value_quads) %}
{{ pick("output", "_" ~ d) -}}
  {% endfor %}
        let is_real = first_row < end_row;
  {% if adds_lists %}
        let slope = slope_of(row);
        if task.takes_lists & (params.first_slot > 0u) {
            let partial = partial_at(task.part, row.record);
            let merged = merge(slope, softmax, load_softmax(partial));
            softmax = merged.softmax;
    {% for d in range(value_quads) %}
            output_{{ d }} = output_{{ d }} * merged.decay + load_values(partial, {{ d }}u) * merged.weight;
    {% endfor %}
        }
        // The row's own keys come here, where its query and its sums need no loading.
        let list = list_of(row);
        if is_real & task.takes_lists & (list.end > 0u) {
    {% for d in range(head_quads) %}
{{ pick("q", "_" ~ d) -}}
    {% endfor %}
            var done = 0u;
            loop {
                let listed = listed_key(row, list, done);
                if listed.is_visible {
                    var product = 0.0;
    {% for d in range(head_quads) %}
                    product += dot(q_{{ d }}, listed_k(listed, {{ d }}u));
    {% endfor %}
                    let score = listed_score(row, listed, product);
                    let merged = merge(slope, softmax, Softmax(score, sums_of(1.0, score)));
                    softmax = merged.softmax;
    {% for d in range(value_quads) %}
                    output_{{ d }} = output_{{ d }} * merged.decay + listed_v(listed, {{ d }}u) * merged.weight;
    {% endfor %}
                }
                done++;
                if done == list.end { break; }
            }
        }
  {% endif %}
        if is_real {
            store_softmax(partial_at(task.part, row.record), softmax);
  {% for d in range(value_quads) %}
            store_result(task.part, row, {{ d }}u, output_{{ d }}, softmax.sums.x);
  {% endfor %}
        }
{% endcall %}
}
