// The fused kernel for software drivers, where a workgroup is the eight lanes of a SIMD register.
//
// A load costs as much as a hundred multiply-adds there, and a loop over a local array costs more.
// So each thread holds its rows' queries and outputs in unrolled variables, and loads only keys
// and values. Either the lanes divide one task's rows, or each lane has a task of its own.

{% include "band/task.wgsl" %}
{% include "band/totals.wgsl" %}
{% include "runtime/multiply.wgsl" %}
{% if adds_lists %}
// The number of this dispatch's chunk of keys.
{{ param("chunk: u32") }}
{% include "band/lists.wgsl" %}
{% endif %}
{% from "kernels/software_lanes.wgsl" import load, pick, put, row_by_row %}
{% set rows, keys = range(thread_rows), range(step_keys) %}
{% set lanes_a_key = 8 // step_keys %}
{% set quads_a_load = lanes_a_key if shares_loads else 1 %}

// This kernel runs an idle step like any other, with no key there.
fn source_in_step(task: Task, step: Step, key: Key) -> Source {
    return source_of(task.map, key.slot, is_present(task.map.item, key.slot) & (step.keys > 0u));
}

// A weight of 0 would not hide NaN, so that reads as 0, and clears `is_sound`.
fn sound_value_quad(source: Source, quad: u32, is_sound: ptr<function, bool>) -> vec4f {
    let value = value_quad(source, quad);
    *is_sound &= all(are_finite(value));
    return finite(value);
}

@compute @workgroup_size(8)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin({{ "subgroup_invocation_id" if shares_loads else "local_invocation_index" }}) lane: u32,
) {
{% if row_threads == 1 %}
    let task_index = (params.first_workgroup + workgroup.x) * 8u + lane;
    if task_index >= params.tasks * (params.records / params.entries) {
        return;
    }
    let first_row = 0u;
{% else %}
    let task_index = params.first_workgroup + workgroup.x;
    let first_row = lane * {{ thread_rows }}u;
{% endif %}
    let task = task_of(task_index);
    let end_row = min(first_row + {{ thread_rows }}u, task.rows);

{% for r in rows %}
    let row{{ r }} = task_row(task, first_row + {{ r }}u);
    let slope{{ r }} = slope_of(row{{ r }});
  {% if table_hooks %}
    let ends{{ r }} = vec2f(look_up(row{{ r }}, params.lowest), look_up(row{{ r }}, params.highest));
  {% endif %}
    var softmax{{ r }} = empty_softmax();
    var is_spoiled{{ r }} = false;
  {% for d in range(head_quads) %}
    var q{{ r }}_{{ d }} = vec4f();
  {% endfor %}
  {% for d in range(value_quads) %}
    var output{{ r }}_{{ d }} = vec4f();
  {% endfor %}
{% endfor %}
    {
{% call row_by_row("row") %}
  {% for d in range(head_quads) %}
        let q_{{ d }} = query_quad(row, {{ d }}u);
  {% endfor %}
  {% for d in range(head_quads) %}
{{ put("q", "_" ~ d) -}}
  {% endfor %}
{% endcall %}
    }

    var cursor = task.start;
    // With the test at the top, Mesa 22 would run the body once more, under a mask.
    loop {
        let step = next_step(task, &cursor);
        let mask = mask_from(step, first_row, 0u);
{% if shares_loads %}
        let fetched_key = key_of(task, step, lane % STEP_KEYS);
        let fetched = source_in_step(task, step, fetched_key);
{% endif %}
{% for c in keys %}
  {% if shares_loads %}
        let key{{ c }} = Key(subgroupShuffle(fetched_key.slot, {{ c }}u), subgroupShuffle(fetched_key.position, {{ c }}u), step.log_count);
        let is_present{{ c }} = subgroupShuffle(u32(fetched.is_present), {{ c }}u) != 0u;
  {% else %}
        let key{{ c }} = key_of(task, step, {{ c }}u);
        let source{{ c }} = source_in_step(task, step, key{{ c }});
        let is_present{{ c }} = source{{ c }}.is_present;
  {% endif %}
{% endfor %}

{% for quads in range(head_quads) | batch(quads_a_load) %}
{{ load("k", "key_quad", quads, "source") -}}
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

{% if table_hooks %}
        // Most steps lie beyond one end of the tables by distance, where they are constant.
        var is_near = false;
  {% for r in rows %}
        let is_left{{ r }} = distance_of(row{{ r }}, key{{ step_keys - 1 }}.position) <= params.lowest;
    {% if key_table_hooks %}
        // All rows take what the keys' tables have for the first.
        is_near |= (is_left{{ r }} != is_left0) | (row{{ r }}.head != row0.head);
    {% endif %}
        is_near |= !is_left{{ r }} & (distance_of(row{{ r }}, key0.position) < params.highest);
    {% for c in keys %}
        var term{{ r }}_{{ c }} = select(ends{{ r }}.y, ends{{ r }}.x, is_left{{ r }});
      {% if key_table_hooks %}
        term{{ r }}_{{ c }} += look_up_by_key(row0, key{{ c }}, select(params.highest, params.lowest, is_left0));
      {% endif %}
    {% endfor %}
  {% endfor %}
        if is_near {
  {% call row_by_row("row") %}
    {% for c in keys %}
        let term_{{ c }} = pair_of(row, key{{ c }}).looked_up;
{{ put("term", "_" ~ c) -}}
    {% endfor %}
  {% endcall %}
        }
{% endif %}

{% for r in rows %}
        var peak{{ r }} = softmax{{ r }}.peak;
  {% for c in keys %}
    {% set term = "term" ~ r ~ "_" ~ c if table_hooks else "0.0" %}
        let is_visible{{ r }}_{{ c }} = is_set(mask, {{ r * step_keys + c }}u) & is_present{{ c }};
        let score{{ r }}_{{ c }} = hidden_unless(score_of(Pair(row{{ r }}, key{{ c }}, {{ term }}), product{{ r }}_{{ c }}), is_visible{{ r }}_{{ c }});
        peak{{ r }} = higher(slope{{ r }}, score{{ r }}_{{ c }}, peak{{ r }});
  {% endfor %}
        let decay{{ r }} = exp(lead(slope{{ r }}, softmax{{ r }}.peak, peak{{ r }}));
  {% for c in keys %}
        let weight{{ r }}_{{ c }} = weight_of(lead(slope{{ r }}, score{{ r }}_{{ c }}, peak{{ r }}));
        let factor{{ r }}_{{ c }} = value_weight(row{{ r }}, key{{ c }}.position, weight{{ r }}_{{ c }});
  {% endfor %}
        let added{{ r }} = {% for c in keys %}{{ " + " if c else "" }}sums_of(row{{ r }}, key{{ c }}.position, weight{{ r }}_{{ c }}){% endfor %};
        softmax{{ r }} = Softmax(peak{{ r }}, softmax{{ r }}.sums * decay{{ r }} + added{{ r }});
{% endfor %}
{% if keep_hooks %}
        if is_near {
  {% call row_by_row("row") %}
    {% for c in keys %}
{{ pick("score", "_" ~ c) -}}
        keep_score(row, Score(score_{{ c }}.value, distance_of(row, key{{ c }}.position)));
    {% endfor %}
  {% endcall %}
        }
{% endif %}

{% for suffix in ([""] if shares_loads else keys) %}
        var is_sound{{ suffix }} = true;
{% endfor %}
        // A step's values are summed apart. Added one by one, faint ones would vanish from the output.
{% for quads in range(value_quads) | batch(quads_a_load) %}
{{ load("v", "sound_value_quad", quads, "source", "is_sound") -}}
  {% for d in quads %}
    {% for r in rows %}
        var recent{{ r }}_{{ d }} = factor{{ r }}_0 * v0_{{ d }};
      {% for c in keys[1:] %}
        recent{{ r }}_{{ d }} = fma(vec4f(factor{{ r }}_{{ c }}), v{{ c }}_{{ d }}, recent{{ r }}_{{ d }});
      {% endfor %}
        output{{ r }}_{{ d }} = fma(output{{ r }}_{{ d }}, vec4f(decay{{ r }}), recent{{ r }}_{{ d }});
    {% endfor %}
  {% endfor %}
{% endfor %}
{% for c in keys %}
  {% if shares_loads %}
        let is_sound{{ c }} = ({% for other in range(c, 8, step_keys) %}{{ " & " if loop.index0 else "" }}subgroupShuffle(u32(is_sound), {{ other }}u){% endfor %}) != 0u;
  {% endif %}
  {% for r in rows %}
        is_spoiled{{ r }} |= !is_sound{{ c }} & !is_hidden(score{{ r }}_{{ c }}.value);
  {% endfor %}
{% endfor %}
        if cursor.steps_left == 0u { break; }
    }

{% call row_by_row("row") %}
{{ pick("softmax") -}}
{{ pick("is_spoiled") -}}
  {% for d in range(value_quads) %}
{{ pick("output", "_" ~ d) -}}
  {% endfor %}
        let is_real = first_row < end_row;
  {% if adds_lists %}
        let slope = slope_of(row);
        if task.takes_lists & (params.chunk > 0u) {
            let partial = partial_at(task.part, row.record);
            let merged = merge(slope, softmax, load_softmax(partial));
            softmax = merged.softmax;
    {% for d in range(value_quads) %}
            output_{{ d }} = output_{{ d }} * merged.decay + load_values(partial, {{ d }}u) * merged.weight;
    {% endfor %}
        }
        // The row's own keys come here, where its query and its sums need no loading.
        let list = list_of(row);
    {% if skips_hidden %}
        tests_pairs = true;
    {% endif %}
        if is_real & task.takes_lists & (list.end > 0u) {
    {% for d in range(head_quads) %}
{{ pick("q", "_" ~ d) -}}
    {% endfor %}
            var done = 0u;
            loop {
                let listed = listed_key(task.map, list, done);
                if listed.source.is_present {
                    var product = 0.0;
    {% for d in range(head_quads) %}
                    product += dot(q_{{ d }}, key_quad(listed.source, {{ d }}u));
    {% endfor %}
                    let score = listed_score(row, listed, product);
                    let merged = merge(slope, softmax, Softmax(score, sums_of(row, listed.key.position, 1.0)));
                    softmax = merged.softmax;
                    let factor = value_weight(row, listed.key.position, merged.weight);
    {% for d in range(value_quads) %}
                    output_{{ d }} = output_{{ d }} * merged.decay + listed_value(listed, score, {{ d }}u) * factor;
    {% endfor %}
                }
                done++;
                if done == list.end { break; }
            }
            is_spoiled |= !all({% for d in range(value_quads) %}{{ " & " if d else "" }}are_finite(output_{{ d }}){% endfor %});
        }
  {% endif %}
        if is_real {
            let factor = totals_of(row, softmax).factor;
            store_softmax(partial_at(task.part, row.record), softmax);
            // Stores take long to compile, so a loop has four of them.
            var first = 0u;
            loop {
  {% for n in range(4) %}
                var stored{{ n }} = output_{{ n }};
    {% for d in range(4, value_quads, 4) %}
                stored{{ n }} = select(stored{{ n }}, output_{{ d + n }}, first == {{ d }}u);
    {% endfor %}
                store_result(task.part, row, first + {{ n }}u, nans_if(is_spoiled, stored{{ n }}), factor);
  {% endfor %}
                first += 4u;
                if 4u * first >= value_size() { break; }
            }
        }
{% endcall %}
}
