// The backward kernel for software drivers. As in `kernels/software.wgsl`, eight lanes divide a
// task's own side and hold it in unrolled variables, so that they load only the other side.

{% include "backward/sides.wgsl" %}
{% from "kernels/software_lanes.wgsl" import load, pick, put, row_by_row %}
{% set lines, others = range(thread_rows), range(step_keys) %}
{% set quads = {"head": range(head_quads), "value": range(value_quads)} %}
{% set summed = (["head"] if sums_heads else []) + (["value"] if sums_values else []) %}
{% set quads_a_load = 8 // step_keys if shares_loads else 1 %}
{% if shares_loads %}

fn shuffled(side: Other, lane: u32) -> Other {
  {% if by_keys %}
    let index = subgroupShuffle(vec4u(side.row.head, side.row.index, side.row.position, side.row.record), lane);
    let saved = subgroupShuffle(vec3f(side.saved.peak.value, side.saved.factor, side.saved.mean), lane);
    let peak = Score(saved.x, subgroupShuffle(side.saved.peak.distance, lane));
    let row = Row(side.row.item, index.x, index.y, index.z, index.w);
    return Other(row, Saved(peak, saved.y, saved.z), subgroupShuffle(side.ends, lane));
  {% else %}
    let key = subgroupShuffle(vec3u(side.key.slot, side.key.position, u32(side.source.is_present)), lane);
    return Other(Key(key.x, key.y, 0.0), Source(vec4u(), key.z != 0u));
  {% endif %}
}
{% endif %}

@compute @workgroup_size(8)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin({{ "subgroup_invocation_id" if shares_loads else "local_invocation_index" }}) lane: u32,
) {
    let task_index = params.first_workgroup + workgroup.x;
    let task = task_of(task_index);
    let first_row = lane * {{ thread_rows }}u;
    let end_row = min(first_row + {{ thread_rows }}u, task.rows);

{% for r in lines %}
    let own{{ r }} = own_of(task, first_row + {{ r }}u);
    var tallies{{ r }} = vec4f();
  {% for vector in quads %}
    {% for d in quads[vector] %}
    var own_{{ vector }}{{ r }}_{{ d }} = vec4f();
      {% if vector in summed %}
    var {{ vector }}_sums{{ r }}_{{ d }} = vec4f();
      {% endif %}
    {% endfor %}
  {% endfor %}
{% endfor %}
    {
{% call row_by_row("own") %}
  {% for vector in quads %}
    {% for d in quads[vector] %}
        let own_{{ vector }}_{{ d }} = own_{{ vector }}(own, {{ d }}u);
    {% endfor %}
  {% endfor %}
  {% for vector in quads %}
    {% for d in quads[vector] %}
{{ put("own_" ~ vector, "_" ~ d) -}}
    {% endfor %}
  {% endfor %}
{% endcall %}
    }

    var cursor = task.start;
    // With the test at the top, Mesa 22 would run the body once more, under a mask.
    loop {
        let step = next_step(task, &cursor);
        let mask = select(0u, mask_from(step, first_row, 0u), step.keys > 0u);
{% if shares_loads %}
        let fetched = other_in(task, step, lane % STEP_KEYS);
{% endif %}
{% for c in others %}
        let other{{ c }} = {{ "shuffled(fetched, " if shares_loads else "other_in(task, step, " }}{{ c }}u);
{% endfor %}

{% for vector in ["head", "value"] %}
  {% for batch in quads[vector] | batch(quads_a_load) %}
{{ load(vector, "other_" ~ vector, batch, "other") -}}
    {% for c in others %}
      {% for r in lines %}
        {% for d in batch %}
          {% set so_far = vector ~ "_product" ~ r ~ "_" ~ c %}
          {% if d == 0 %}
        var {{ so_far }} = dot(own_{{ vector }}{{ r }}_0, {{ vector }}{{ c }}_0);
          {% else %}
        {{ so_far }} = add_dot({{ so_far }}, own_{{ vector }}{{ r }}_{{ d }}, {{ vector }}{{ c }}_{{ d }});
          {% endif %}
        {% endfor %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
{% endfor %}

        // Most steps lie beyond one end of the tables by distance, where they are constant. Those for
        // each key are always looked up.
        var is_near = {{ "true" if key_table_hooks else "false" }};
{% for r in lines %}
  {% for c in others %}
    {% set at = r ~ "_" ~ c %}
        let sides{{ at }} = sides_of(own{{ r }}, other{{ c }});
    {% if table_hooks %}
        let ends{{ at }} = ends_at(distance_of(sides{{ at }}.row.row, sides{{ at }}.key.key.position));
        is_near |= !any(ends{{ at }});
        var term{{ at }} = select(sides{{ at }}.row.ends.y, sides{{ at }}.row.ends.x, ends{{ at }}.x);
    {% else %}
        let term{{ at }} = 0.0;
    {% endif %}
  {% endfor %}
{% endfor %}
{% if table_hooks %}
        if is_near {
  {% call row_by_row("own") %}
    {% for c in others %}
        let term_{{ c }} = pair_in(sides_of(own, other{{ c }}), 0.0).looked_up;
{{ put("term", "_" ~ c) -}}
    {% endfor %}
  {% endcall %}
        }
{% endif %}

{% for r in lines %}
  {% for c in others %}
    {% set at = r ~ "_" ~ c %}
        let pair{{ at }} = Pair(sides{{ at }}.row.row, key_in(sides{{ at }}, step.log_count), term{{ at }});
        let gradients{{ at }} = gradients_in(sides{{ at }}, pair{{ at }}, head_product{{ at }}, value_product{{ at }}, is_set(mask, {{ r * step_keys + c }}u));
    {% if tally_gradients_hooks %}
        tallies{{ r }} += tallies_of(pair{{ at }}, gradients{{ at }});
    {% endif %}
  {% endfor %}
{% endfor %}
{% if keep_gradients_hooks %}
        if {{ "true" if keeps_far_gradients else "is_near" }} {
  {% call row_by_row("own") %}
    {% for c in others %}
{{ pick("gradients", "_" ~ c) -}}
        keep_gradients(own.row, other{{ c }}.key, gradients_{{ c }});
    {% endfor %}
  {% endcall %}
        }
{% endif %}

{% for vector in summed %}
  {% set factor = "product" if vector == "head" else "weight" %}
  {% for d in quads[vector] %}
    {% for r in lines %}
      {% for c in others %}
        {{ vector }}_sums{{ r }}_{{ d }} = fma(vec4f(gradients{{ r }}_{{ c }}.{{ factor }}), {{ vector }}{{ c }}_{{ d }}, {{ vector }}_sums{{ r }}_{{ d }});
      {% endfor %}
    {% endfor %}
  {% endfor %}
{% endfor %}
        if cursor.steps_left == 0u { break; }
    }

{% call row_by_row("tallies") %}
  {% for vector in summed %}
    {% for d in quads[vector] %}
{{ pick(vector ~ "_sums", "_" ~ d) -}}
    {% endfor %}
  {% endfor %}
        if first_row < end_row {
            let head = line_at(task_index, first_row + turn);
            let value = head + params.later_quad;
  {% for vector in summed %}
    {% for d in quads[vector] %}
            store_sums({{ vector }}, {{ d }}u, params.{{ vector }}_size, {{ vector }}_sums_{{ d }});
    {% endfor %}
  {% endfor %}
  {% if tally_gradients_hooks %}
            store_sums(value, 0u, 4u, tallies);
  {% endif %}
        }
{% endcall %}
}
