// The other side of a step, four at a time, as the GPU kernels take it.

fn others_in(task: Task, step: Step, quad: u32) -> array<Other, 4> {
    let keys = keys_in(task, step, quad);
    return array(
{% for c in range(4) %}
  {% if by_keys %}
        row_side(task, schedule_word(keys.positions[{{ c }}])),
  {% else %}
        KeySide(Key(keys.slots[{{ c }}], keys.positions[{{ c }}], 0.0), source_at(task, keys.slots[{{ c }}])),
  {% endif %}
{% endfor %}
    );
}

{% if by_keys %}
// Finding a row takes three loads in turn, so one thread does it for all.
var<workgroup> step_rows: array<array<Other, 4>, STEP_KEYS / 4u>;

{% endif %}
// A barrier must follow, before `shared_others`.
fn share_others(task: Task, step: Step, thread: u32) {
{% if by_keys %}
    if thread < STEP_KEYS {
        step_rows[thread / 4u][thread % 4u] = other_in(task, step, thread);
    }
{% endif %}
}

fn shared_others(task: Task, step: Step, quad: u32) -> array<Other, 4> {
{% if by_keys %}
    return array({% for c in range(4) %}step_rows[quad][{{ c }}], {% endfor %});
{% else %}
    return others_in(task, step, quad);
{% endif %}
}
