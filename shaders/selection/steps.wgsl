// Writes a dispatch's tasks as `band/task.wgsl` reads them, with a run for each step.
//
// A task walks a sorted list, each of whose numbers stands for some neighbouring positions. Those are
// counted end to end by an *index*. A thread takes a few words of one step's mask, and the step's first
// thread also writes its run.

{% include "selection/sheet.wgsl" %}
{% include "selection/open_keys.wgsl" %}
{{ param("tasks: u32") }}
{{ param("task_steps: u32") }}
// The quads of a sheet at which the series, the tiles to collect, the runs and the steps start.
{{ param("task_areas: vec4u") }}
// A step has so many quads, of which the first are for gathered positions and the rest for its mask.
{{ param("step_quads: u32") }}
{{ param("gathered_quads: u32") }}
// Whether a tile's only task writes the gradients itself.
{{ param("is_direct: u32") }}
{% set mask_words = (tile_rows * step_keys + 31) // 32 %}

const TILE_ROWS = {{ tile_rows }}u;
const STEP_KEYS = {{ step_keys }}u;
// The keys whose bits lie together in a mask, for one line after another.
const MASK_KEYS = {{ mask_keys }}u;
const MASK_WORDS = {{ mask_words }}u;
const THREAD_WORDS = {{ thread_words }}u;
const STEP_THREADS = {{ (mask_words + thread_words - 1) // thread_words }}u;
const GATHERED = 0x80000000u;
const DIRECT = 0xffffffffu;

// A task that is being written.
struct Errand {
    // The word of the list, and the range of indices that its tile walks.
    list: u32,
    walked: vec2u,
    // Steps start at the multiples of `STEP_KEYS`.
    first_step: u32,
    // The word of the tile's rows or keys, and their number.
    members: u32,
    lines: u32,
    part: u32,
    // Its place among its tile's tasks, and their number.
    number: u32,
    tasks: u32,
    tile: Tile,
}

struct Step {
    // Its first index, and how many it has.
    start: u32,
    count: u32,
    // Positions.
    first: u32,
    last: u32,
}

{% include "selection/by_keys.wgsl" if by_keys else "selection/by_rows.wgsl" %}

fn is_gathered(step: Step) -> bool {
    return step.last - step.first >= step.count;
}

fn position_in(errand: Errand, step: Step, other: u32) -> u32 {
    if is_gathered(step) {
        return position_at(errand, step.start + other);
    }
    return step.first + other;
}

fn write_series(errand: Errand, sheet: u32, task: u32, steps: u32) {
    let is_direct = (params.is_direct != 0u) & (errand.tasks == 1u);
    let series = sheet + params.task_areas.x + 2u * task;
    store_quad(series, vec4u(task, errand.members, errand.lines, sheet + params.task_areas.z + task * params.task_steps));
    store_quad(series + 1u, vec4u(steps, 1u, select(errand.part, DIRECT, is_direct), 0u));
    // A tile's first task stands for all of them.
    let collected = select(0u, errand.lines, (errand.number == 0u) & !is_direct);
    store_quad(sheet + params.task_areas.y + task, vec4u(errand.members, collected, task, task + errand.tasks));
{% if by_keys %}
    write_members(errand);
{% endif %}
}

fn write_run(errand: Errand, step: Step, run: u32, gathered: u32, mask: u32) {
    if !is_gathered(step) {
        store_quad(run, vec4u(step.first, step.count, mask, 0u));
        return;
    }
    store_quad(run, vec4u(gathered, step.count | GATHERED, mask, 0u));
    // Kernels load four positions at once, each of which must be a real one.
    for (var other = 0u; other < 4u * quads_of(step.count); other++) {
        selection[gathered + other] = position_at(errand, step.start + min(other, step.count - 1u));
    }
}

fn mask_word(errand: Errand, step: Step, word: u32) -> u32 {
    var bits = 0u;
    for (var bit = 0u; bit < 32u; bit += MASK_KEYS) {
        let together = (32u * word + bit) / MASK_KEYS;
        let line = together % TILE_ROWS;
        let first = together / TILE_ROWS * MASK_KEYS;
        if (line < errand.lines) & (first < step.count) {
            bits |= seen_by(errand, step, line, vec2u(first, min(first + MASK_KEYS, step.count))) << bit;
        }
    }
    return bits;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let share = thread_index(invocation) % STEP_THREADS;
    let steps = thread_index(invocation) / STEP_THREADS;
    let tasks = steps / params.task_steps;
    let number = steps - tasks * params.task_steps;
    let sheet = tasks / params.tasks;
    let task = tasks - sheet * params.tasks;
    if sheet >= params.sheet_count {
        return;
    }
    let errand = errand_of(sheet, task);
    let first_quad = sheet_of(repeat_of(sheet));
    let place = task * params.task_steps + number;
    let run = first_quad + params.task_areas.z + place;
    let end_step = max(divide_up(errand.walked.y, STEP_KEYS), errand.first_step);
    if (number == 0u) & (share == 0u) {
        write_series(errand, first_quad, task, min(end_step - errand.first_step, params.task_steps));
    }
    if errand.first_step + number >= end_step {
        // A task that walks nothing still reads its first run.
        if (number == 0u) & (share == 0u) {
            store_quad(run, vec4u());
        }
        return;
    }

    let start = max((errand.first_step + number) * STEP_KEYS, errand.walked.x);
    let count = min((errand.first_step + number + 1u) * STEP_KEYS, errand.walked.y) - start;
    let step = Step(start, count, position_at(errand, start), position_at(errand, start + count - 1u));
    let gathered = 4u * (first_quad + params.task_areas.w + place * params.step_quads);
    let mask = select(gathered + 4u * params.gathered_quads, 0u, (count == STEP_KEYS) && is_whole(errand, step));
    if share == 0u {
        write_run(errand, step, run, gathered, mask);
    }
    for (var word = share * THREAD_WORDS; (mask != 0u) & (word < min((share + 1u) * THREAD_WORDS, MASK_WORDS)); word++) {
        selection[mask + word] = mask_word(errand, step, word);
    }
}
