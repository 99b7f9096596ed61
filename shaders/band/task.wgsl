// A task: a tile of rows that walks runs of keys, a step at a time.
//
// Where `by_keys` is set, rows and keys change places: see `backward/sides.wgsl`.

{% include "band/rows.wgsl" %}
// The quad of the series that describe the dispatch's tasks.
{{ param("series: u32") }}
{{ param("series_count: u32") }}
// Of each repeat.
{{ param("tasks: u32") }}
{{ param("repeats: u32") }}
// The repeats that take turns with their tasks.
{{ param("bundle: u32") }}

const TILE_ROWS = {{ tile_rows }}u;
const STEP_KEYS = {{ step_keys }}u;
const ALL_VISIBLE = 0xffffffffu;
// In the number of a run's keys.
const GATHERED = 0x80000000u;

struct Cursor {
    run: u32,
    keys_done: u32,
    steps_left: u32,
}

struct Task {
    // In the dispatch.
    index: u32,
    entries: u32,
    rows: u32,
    dilation: u32,
    part: u32,
    takes_lists: bool,
    repeat: u32,
    map: KeyMap,
    start: Cursor,
}

// The last series that starts at or before a task. Where each has one task, this loads nothing.
fn series_of(task: u32) -> u32 {
    var low = task - min(task, params.tasks - params.series_count);
    var high = min(task, params.series_count - 1u);
    while low < high {
        let middle = (low + high + 1u) / 2u;
        if schedule_word(4u * (params.series + 2u * middle)) <= task {
            low = middle;
        } else {
            high = middle - 1u;
        }
    }
    return params.series + 2u * low;
}

// Whether any row from the tile's least to its greatest is there. Far-flung ones count as there.
fn has_rows(entries: u32, item: u32) -> bool {
{% if (keys_hooks if by_keys else rows_hooks) %}
    let span = schedule_quad(entries / 4u - 1u).xy;
    var index = span.x;
    loop {
        let present = {{ "vec2u(present_keys(item, index), 32u - index % 32u)" if by_keys else "present_rows(item, index)" }};
        index += min(countTrailingZeros(present.x), present.y);
        if (present.x != 0u) | (index > span.y) | (index - span.x > 2048u) { break; }
    }
    return index <= span.y;
{% else %}
    return true;
{% endif %}
}

fn task_of(index: u32) -> Task {
    let repeat = index / params.tasks;
    let series = sheet_of(repeat) + series_of(index - repeat * params.tasks);
    let first = schedule_quad(series);
    let second = schedule_quad(series + 1u);
    let number = index - repeat * params.tasks - first.x;
    let map = key_map_of(row_of(schedule_word(first.y - 2u), repeat));
    let start = Cursor(first.w, number * second.x * STEP_KEYS, select(0u, second.x, has_rows(first.y, map.item)));
    return Task(index, first.y, first.z, second.y, second.z + number, second.w != 0u, repeat, map, start);
}

// Workgroups start in order, and each repeat has its longest tasks first.
fn task_of_workgroup(workgroup: u32) -> Task {
    let launched = params.first_workgroup + workgroup;
    let first_repeat = launched / params.tasks / params.bundle * params.bundle;
    let repeats = min(params.bundle, params.repeats - first_repeat);
    let turn = launched - first_repeat * params.tasks;
    return task_of((first_repeat + turn % repeats) * params.tasks + turn / repeats);
}

fn task_row(task: Task, row: u32) -> Row {
    return row_of(schedule_word(task.entries + row), task.repeat);
}

struct Step {
    // The first key's position, or the word at which gathered keys are listed.
    first: u32,
    is_gathered: bool,
    // 0 in an idle step.
    keys: u32,
    // The word of the mask, or 0 if every row sees every key.
    mask: u32,
    log_count: f32,
}

// The keys of a cursor's run that are left, however many.
fn rest_of_run(task: Task, cursor: Cursor) -> Step {
    let run = schedule_quad(cursor.run);
    let keys = select((run.y & ~GATHERED) - cursor.keys_done, 0u, cursor.steps_left == 0u);
    return Step(run.x + cursor.keys_done * task.dilation, run.y >= GATHERED, keys, run.z, bitcast<f32>(run.w));
}

// A cursor some steps further, which do not go past the `keys` that are left of its run.
fn advanced(cursor: Cursor, keys: u32, steps: u32) -> Cursor {
    let steps_left = cursor.steps_left - min(steps, cursor.steps_left);
    let moves_on = (steps * STEP_KEYS >= keys) & (steps_left > 0u);
    return Cursor(cursor.run + u32(moves_on), select(cursor.keys_done + steps * STEP_KEYS, 0u, moves_on), steps_left);
}

// Past the step's end, the mask hides a repeat of its last key.
fn position_in(task: Task, step: Step, key: u32) -> u32 {
    let number = min(key, max(step.keys, 1u) - 1u);
    var position = step.first + number * task.dilation;
    if step.is_gathered {
        position = schedule_word(step.first + number);
    }
    return position;
}

fn key_of(task: Task, step: Step, key: u32) -> Key {
    let position = position_in(task, step, key);
    return Key(nearest_bound(slot_of(task.map, position)), position, step.log_count);
}

// A quad of a step's keys. Past the step's end they are repeats too.
struct Keys {
    slots: vec4u,
    positions: vec4u,
}

fn keys_in(task: Task, step: Step, quad: u32) -> Keys {
    let last = max(step.keys, 1u) - 1u;
    // A run lies in one chunk, and does not pass the end of a ring.
    let offsets = min(4u * quad + vec4u(0u, 1u, 2u, 3u), vec4u(last)) * task.dilation;
    var keys = Keys(nearest_bound(slot_of(task.map, step.first)) + offsets, step.first + offsets);
    if step.is_gathered {
        let listed = schedule_quad(step.first / 4u + min(quad, last / 4u));
        keys = Keys(vec4u({% for c in range(4) %}nearest_bound(slot_of(task.map, listed[{{ c }}])), {% endfor %}), listed);
    }
    return keys;
}

// What the visibility pass has found: for each 32 steps of a task, a word with the steps that have a
// visible pair, and a word with those that have a hidden one. Bits go by the steps that are left.
{{ param("step_bits: u32") }}
{{ param("task_groups: u32") }}
// Those of one repeat, unless the repeats differ.
{{ param("tested_tasks: u32") }}

// The bit of a cursor's step is the highest, and those of the next steps follow it.
fn bits_from(task: Task, cursor: Cursor, word: u32) -> u32 {
    let bit = max(cursor.steps_left, 1u) - 1u;
    let group = task.index % params.tested_tasks * params.task_groups + bit / 32u;
    return table_word(params.step_bits + 2u * group + word) << (31u - bit % 32u);
}

// Passes the steps in which no key is there or visible, and takes the next. After the last, steps are idle.
fn next_step(task: Task, cursor: ptr<function, Cursor>) -> Step {
    var step = rest_of_run(task, *cursor);
{% if skips_hidden %}
    while step.keys > 0u {
        let hidden = min(countLeadingZeros(bits_from(task, *cursor, 0u)), ((*cursor).steps_left - 1u) % 32u + 1u);
        if hidden == 0u { break; }
        *cursor = advanced(*cursor, step.keys, min(hidden, (step.keys + STEP_KEYS - 1u) / STEP_KEYS));
        step = rest_of_run(task, *cursor);
    }
{% endif %}
{% if keys_hooks and not by_keys %}
    // So many of the run's next keys are known to be absent.
    var absent = 0u;
    while step.keys > 0u {
        let slot = key_of(task, step, absent).slot;
        let gap = min(countTrailingZeros(present_keys(task.map.item, slot)), 32u - slot % 32u);
        if gap == 0u { break; }
        absent += select((gap + task.dilation - 1u) / task.dilation, 1u, step.is_gathered);
        let is_over = absent >= step.keys;
        let passed = select(absent, step.keys + STEP_KEYS - 1u, is_over) / STEP_KEYS;
        absent = select(absent % STEP_KEYS, 0u, is_over);
        *cursor = advanced(*cursor, step.keys, passed);
        step = rest_of_run(task, *cursor);
    }
{% endif %}
{% if skips_hidden %}
    tests_pairs = bits_from(task, *cursor, 1u) >= 0x80000000u;
{% endif %}
    *cursor = advanced(*cursor, step.keys, 1u);
    step.keys = min(step.keys, STEP_KEYS);
    return step;
}

// Whether a step is idle, as a value that compilers know to be the same in all threads.
{% if keys_hooks or rows_hooks or skips_hidden %}
var<workgroup> keys_of_step: u32;

fn is_idle(step: Step, thread: u32) -> bool {
    if thread == 0u {
        keys_of_step = step.keys;
    }
    return workgroupUniformLoad(&keys_of_step) == 0u;
}
{% else %}
fn is_idle(step: Step, thread: u32) -> bool {
    return step.keys == 0u;
}
{% endif %}

fn source_at(task: Task, slot: u32) -> Source {
    return source_of(task.map, slot, is_present(task.map.item, slot));
}

// The mask of a quad of a step's keys: four bits for `row`, then for the next rows in that word.
// Where a step has one key, each row has one bit.
fn mask_from(step: Step, row: u32, key_quad: u32) -> u32 {
    var bits = ALL_VISIBLE;
    if step.mask != 0u {
        let bit = (key_quad * TILE_ROWS + row) * min(STEP_KEYS, 4u);
        bits = schedule_word(step.mask + bit / 32u) >> (bit % 32u);
    }
    return bits;
}

fn is_set(bits: u32, bit: u32) -> bool {
    return (bits & (1u << bit)) != 0u;
}
