// Finds the steps in which the terms hide every pair, or none. A workgroup takes 32 steps of one
// task, and a thread one line of its tile.
//
// The schedule remembers each answer with the fingerprint of the tensors that it came from. Kernels
// read a copy, since another recording may replace it between two slices.

{% include "band/task.wgsl" %}
// 0 where the schedule has no room for these answers.
{{ param("remembered: u32") }}
{{ param("fingerprint: u32") }}

var<workgroup> is_known: u32;
var<workgroup> found: array<atomic<u32>, 2>;

fn is_visible(task: Task, own: u32, other: u32) -> bool {
    let row = row_of({{ "schedule_word(other)" if by_keys else "own" }}, task.repeat);
    return {% for term in visible_hooks %}{{ " & " if loop.index0 else "" }}{{ term }}_visible(row, {{ "own" if by_keys else "other" }}){% endfor %};
}

fn test_steps(task: Task, group: u32, line: u32) {
    let own = schedule_word(task.entries + line);
    var cursor = task.start;
    var bits = vec2u();
    while cursor.steps_left > 32u * group {
        let step = rest_of_run(task, cursor);
        var steps = min((step.keys + STEP_KEYS - 1u) / STEP_KEYS, cursor.steps_left - 32u * group - 32u);
        if cursor.steps_left <= 32u * group + 32u {
            for (var key = 0u; key < min(step.keys, STEP_KEYS); key++) {
                let visible = is_visible(task, own, position_in(task, step, key));
                // A misread counts as both, so that the kernel tests the pair again and finds it.
                bits |= vec2u(vec2(visible, !visible{{ " | has_misread" if visible_may_misread else "" }})) << vec2u((cursor.steps_left - 1u) % 32u);
            }
            steps = 1u;
        }
        cursor = advanced(cursor, step.keys, max(steps, 1u));
    }
    atomicOr(&found[0], bits.x);
    atomicOr(&found[1], bits.y);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) line: u32) {
    let index = params.first_workgroup + workgroup.x;
    // The set bit tells it from a new schedule's zeros.
    let fingerprint = vec2u(tables[params.fingerprint] | 1u, tables[params.fingerprint + 1u]);
    let remembers = params.remembered != 0u;
    if line == 0u {
        let remembered = select(vec4u(), schedule_quad(params.remembered + select(0u, index, remembers)), remembers);
{% if "loop_watch" in binding %}
        // An answer may have come from a loop that was cut.
        let is_same = false;
{% else %}
        let is_same = all(remembered.zw == fingerprint);
{% endif %}
        is_known = u32(is_same);
        atomicStore(&found[0], select(0u, remembered.x, is_same));
        atomicStore(&found[1], select(0u, remembered.y, is_same));
    }
    if workgroupUniformLoad(&is_known) == 0u {
        let task = task_of(index / params.task_groups);
        if line < task.rows {
            test_steps(task, index % params.task_groups, line);
        }
    }
    workgroupBarrier();
    if line == 0u {
        let bits = vec2u(atomicLoad(&found[0]), atomicLoad(&found[1]));
        if remembers {
            schedule[params.remembered + index] = quad_of(vec4u(bits, fingerprint));
        }
        tables[params.step_bits + 2u * index] = bits.x;
        tables[params.step_bits + 2u * index + 1u] = bits.y;
    }
}
