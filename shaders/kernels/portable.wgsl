// The fused kernel for many rows on any GPU. A workgroup takes one task.
//
// Thread (x, y) has the rows from `y * THREAD_ROWS`. Of each step it scores the four keys from
// `4 * x`, and of the outputs it sums the quads x, `x + KEY_THREADS`, and so on.
//
// A row's line of `left` has its query, then each thread's peak, then its weights, and at the end
// each thread's sums. The line's spare quad has the row's peak.

{% set head_span, value_span = 8, key_threads %}
{% include "band/task.wgsl" %}
{% include "band/totals.wgsl" %}
{% include "runtime/multiply.wgsl" %}
{% include "kernels/portable_lines.wgsl" %}
{% from "kernels/portable_lines.wgsl" import fetch, multiply %}
{% from "kernels/settle.wgsl" import settle %}
{% import "kernels/portable_unrolled.wgsl" as unrolled %}

// For each quad of the step's keys, a bit for each whose value is not finite.
var<workgroup> unsound: array<atomic<u32>, KEY_THREADS>;
// By y, four bits for each row, of which one is set once it has seen such a value.
var<workgroup> spoiled: array<atomic<u32>, 8>;

// A weight of 0 would not hide NaN, so the thread that has fetched one replaces it, and says so.
fn check_fetched(first: u32, y: u32, x: u32) {
    var values = mat4x4f({% for c in range(4) %}right[{{ c }}][y][x], {% endfor %});
    if !has_finite_sum(values[0] + values[1] + values[2] + values[3]) {
        atomicOr(&unsound[first + y], make_finite(&values));
{% for c in range(4) %}
        right[{{ c }}][y][x] = values[{{ c }}];
{% endfor %}
    }
}

fn peak_bits(peak: Score, decay: f32) -> vec4u {
    return vec4u(bitcast<u32>(peak.value), bitcast<u32>(decay), bitcast<u32>(peak.distance), 0u);
}

fn peak_in(bits: vec4u) -> Score {
    return Score(bitcast<f32>(bits.x), bitcast<i32>(bits.z));
}

// For the one thread that owns a row: joins the peaks of all the row's threads with that so far.
fn raise_peak(row: u32, slope: f32, so_far: Score) -> Score {
    let line = &left[row / 8u][row % 8u];
    var peak = so_far;
{% for n in range(key_threads) %}
    peak = higher(slope, peak_in((*line)[{{ n }}]), peak);
{% endfor %}
    (*line)[SPARE] = peak_bits(peak, exp(lead(slope, so_far, peak)));
    return peak;
}

@compute @workgroup_size(8u * KEY_THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let task = task_of_workgroup(workgroup.x);
    let x = thread % KEY_THREADS;
    let y = thread / KEY_THREADS;
{{ unrolled.start_rows() }}
    // Each of the first threads also owns a line of `left`, and keeps the peak of its row.
    let owned = thread % 8u * THREAD_ROWS + thread / 8u % THREAD_ROWS;
    let owned_slope = slope_of(task_row(task, owned));
    var owned_peak = empty_softmax().peak;
    atomicStore(&spoiled[y], 0u);

    var cursor = task.start;
    loop {
        let step = next_step(task, &cursor);
        if is_idle(step, thread) { break; }

        // When fetching queries and keys, eight neighbouring threads read eight neighbouring quads.
        let fetched = keys_in(task, step, thread / 8u).slots;
{{ unrolled.zeros("products") }}
        for (var first = 0u; first < quads_of(head_size()); first += 8u) {
            let own_quad = first + thread % 8u;
{% call(c) fetch("thread % 8u", "thread / 8u") %}key_quad(source_at(task, fetched[{{ c }}]), own_quad){% endcall %}
{{ unrolled.fetch_queries() }}
            workgroupBarrier();
{{ multiply("add_dots", "products", "0u", "quads_of(head_size()) - first") }}
        }

        var visible = mask_from(step, y * THREAD_ROWS, x);
{{ unrolled.score_pairs() }}
{{ settle(range(thread_rows), "visible") }}
        workgroupBarrier();
{{ unrolled.share_peaks() }}
        workgroupBarrier();
        if thread < TILE_ROWS {
            owned_peak = raise_peak(thread, owned_slope, owned_peak);
        }
        if y == 0u {
            atomicStore(&unsound[x], 0u);
        }
        workgroupBarrier();
{{ unrolled.share_weights() }}

        // A step's values are summed apart. Added one by one, faint ones would vanish from the output.
{% for s in range(value_slices) %}
{{ unrolled.zeros("recent" ~ s ~ "_") }}
        for (var first = 0u; first < STEP_KEYS / 4u; first += 8u) {
            let slots = keys_in(task, step, first + y).slots;
{% call(c) fetch("y", "x") %}value_quad(source_at(task, slots[{{ c }}]), {{ s }}u * KEY_THREADS + x){% endcall %}
            check_fetched(first, y, x);
            workgroupBarrier();
{{ multiply("add_lines", "recent" ~ s ~ "_", "first", "max(quads_of(step.keys), first) - first") }}
        }
{{ unrolled.add_recent_to_outputs(s) }}
{% endfor %}
        let unsound_keys = atomicLoad(&unsound[x]);
        if unsound_keys != 0u {
            atomicOr(&spoiled[y], visible & (unsound_keys * 0x11111111u));
        }
    }

    workgroupBarrier();
{{ unrolled.share_sums() }}
    workgroupBarrier();
    if (thread < TILE_ROWS) & (owned < task.rows) {
        let line = &left[thread / 8u][thread % 8u];
        var softmax = Softmax(owned_peak, vec3f());
        for (var other = 0u; other < KEY_THREADS; other++) {
            softmax.sums += bitcast<vec4f>((*line)[other]).xyz;
        }
        let row = task_row(task, owned);
        store_softmax(partial_at(task.part, row.record), softmax);
        (*line)[SPARE] = vec4u(bitcast<u32>(totals_of(row, softmax).factor), schedule_word(task.entries + owned), 0u, 0u);
    }
    workgroupBarrier();
    let spoiled_rows = atomicLoad(&spoiled[y]);
{{ unrolled.store_outputs() }}
}
