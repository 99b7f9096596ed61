// The backward kernel for software drivers. As in `kernels/software.wgsl`, eight lanes divide a
// task's own side and hold it in unrolled variables, so that they load only the other side.

{% include "backward/sides.wgsl" %}
{% import "backward/software_unrolled.wgsl" as unrolled %}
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
    let task = task_of(params.first_workgroup + workgroup.x);
    let first_row = lane * {{ thread_rows }}u;
    let end_row = min(first_row + {{ thread_rows }}u, task.rows);

{{ unrolled.hold_own_side() }}

    var cursor = task.start;
    // With the test at the top, Mesa 22 would run the body once more, under a mask.
    loop {
        let step = next_step(task, &cursor);
        let mask = select(0u, mask_from(step, first_row, 0u), step.keys > 0u);
{{ unrolled.find_others() }}

{{ unrolled.multiply("head") }}
{{ unrolled.multiply("value") }}

        // Most steps lie beyond one end of the tables by distance, where they are constant. Those for
        // each key are always looked up.
        var is_near = {{ "true" if key_table_hooks else "false" }};
{{ unrolled.take_terms_from_ends() }}
{% if table_hooks %}
        if is_near {
{{ unrolled.look_up_terms() }}
        }
{% endif %}

{{ unrolled.find_gradients() }}
{% if keep_gradients_hooks %}
        if {{ "true" if keeps_far_gradients else "is_near" }} {
{{ unrolled.keep_gradients() }}
        }
{% endif %}

{{ unrolled.add_to_sums() }}
        if cursor.steps_left == 0u { break; }
    }

{{ unrolled.store_lines() }}
}
