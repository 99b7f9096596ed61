// A task: a tile of rows that walks runs of keys, a step at a time.

{% include "common/band.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/score.wgsl" %}
{% include "common/query.wgsl" %}
{% include "common/result.wgsl" %}

const STEP_KEYS = {{ step_keys }}u;

struct Task {
    entries: u32,
    rows: u32,
    first_run: u32,
    steps: u32,
    dilation: u32,
    shift: u32,
    part: u32,
    takes_lists: bool,
    repeat: u32,
}

fn task_of(index: u32) -> Task {
    let repeat = index / params.table_length;
    let at = params.table + 2u * (index - repeat * params.table_length);
    let first = schedule_quad(at);
    let second = schedule_quad(at + 1u);
    return Task(first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w != 0u, repeat);
}

fn task_row(task: Task, row: u32) -> Row {
    return row_of(schedule_word(task.entries + row), task.repeat);
}

struct Cursor {
    run: u32,
    keys_done: u32,
}

struct Step {
    first_slot: u32,
    keys: u32,
    // Bit `row * STEP_KEYS + key` from this word on says whether a pair is visible.
    mask: u32,
    log_count: f32,
}

fn next_step(task: Task, cursor: ptr<function, Cursor>) -> Step {
    let run = schedule_quad((*cursor).run);
    let done = (*cursor).keys_done;
    let is_last = run.y - done <= STEP_KEYS;
    *cursor = Cursor((*cursor).run + u32(is_last), select(done + STEP_KEYS, 0u, is_last));
    return Step(run.x + done * task.dilation, min(run.y - done, STEP_KEYS), run.z, bitcast<f32>(run.w));
}

// Past the step's end, the mask hides a repeat of its last key.
fn key_of(task: Task, step: Step, key: u32) -> Key {
    let slot = step.first_slot + min(key, max(step.keys, 1u) - 1u) * task.dilation;
    return Key(slot, slot + task.shift, step.log_count);
}

// The mask from a row's first bit to the end of that word.
fn mask_from(step: Step, row: u32) -> u32 {
    let bit = row * STEP_KEYS;
    return schedule_word(step.mask + bit / 32u) >> (bit % 32u);
}

fn is_set(bits: u32, bit: u32) -> bool {
    return (bits & (1u << bit)) != 0u;
}
