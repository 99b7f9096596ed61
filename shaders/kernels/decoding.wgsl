// The fused kernel for a few rows on a GPU. A workgroup takes one task.
//
// A team of `LANES` threads spreads a head over its lanes, and takes four keys of each step for all
// the rows. So each key and value is read once, by neighbouring threads at neighbouring addresses.
// Each team has a softmax of its own, and those are merged at the end.

{% set head_span, value_span = lanes, lanes %}
{% include "band/task.wgsl" %}
{% include "band/totals.wgsl" %}
{% include "runtime/multiply.wgsl" %}
{% from "kernels/settle.wgsl" import settle %}
{% set rows, keys = range(tile_rows), range(4) %}

const LANES = {{ lanes }}u;
const TEAMS = {{ threads // lanes }}u;

// Registers are better spent on more threads, which keep more loads under way.
var<workgroup> queries: array<array<array<vec4f, LANES>, {{ head_quads }}>, TILE_ROWS>;
// Each thread's share of its team's products, and at the end its outputs.
var<workgroup> shares: array<array<array<vec4f, LANES>, TEAMS>, TILE_ROWS>;
// Each the sum of every fourth share.
var<workgroup> quarters: array<array<array<vec4f, 4>, TEAMS>, TILE_ROWS>;
var<workgroup> softmaxes: array<array<Softmax, TEAMS>, TILE_ROWS>;
// Four bits for each row, of which one is set once it has seen a value that is not finite.
var<workgroup> spoiled: atomic<u32>;
{% if has_subgroups %}
var<workgroup> agreed_lanes: u32;

// How many neighbouring threads can sum by shuffles. Nothing says which threads form a subgroup,
// and drivers misreport its size, so each shuffle is tried first.
fn shuffling_lanes(thread: u32, subgroup_size: u32) -> u32 {
    let lanes = min(LANES, subgroup_size);
    var is_right = true;
    for (var apart = 1u; apart < lanes; apart *= 2u) {
        is_right &= subgroupShuffleXor(f32(thread), apart) == f32(thread ^ apart);
    }
    if thread == 0u {
        agreed_lanes = lanes;
    }
    workgroupBarrier();
    if !is_right {
        agreed_lanes = 1u;
    }
    return workgroupUniformLoad(&agreed_lanes);
}
{% endif %}

// Sums a team's shares as a tree, in which its lanes divide the rows' quarters. Each `shuffled`
// neighbours hold the same share.
fn sum_quarters(team: u32, lane: u32, shuffled: u32) {
    for (var index = lane; index < 4u * TILE_ROWS; index += LANES) {
        var sum = vec4f();
        for (var other = index % 4u * shuffled; other < LANES; other += 4u * shuffled) {
            sum += shares[index / 4u][team][other];
        }
        quarters[index / 4u][team][index % 4u] = sum;
    }
}

@compute @workgroup_size(TEAMS * LANES)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
{% if has_subgroups %}
    @builtin(subgroup_size) subgroup_size: u32,
{% endif %}
) {
    let shuffled = {{ "shuffling_lanes(thread, subgroup_size)" if has_subgroups else "1u" }};
    let task = task_of(params.first_workgroup + workgroup.x);
    let lane = thread % LANES;
    let team = thread / LANES;
{% for r in rows %}
    let row{{ r }} = task_row(task, {{ r }}u);
    let slope{{ r }} = slope_of(row{{ r }});
    var softmax{{ r }} = empty_softmax();
  {% for d in range(value_quads) %}
    var output{{ r }}_{{ d }} = vec4f();
  {% endfor %}
{% endfor %}
    for (var index = team; index < TILE_ROWS * {{ head_quads }}u; index += TEAMS) {
        let row = index / {{ head_quads }}u;
        let slice = index % {{ head_quads }}u;
        queries[row][slice][lane] = query_quad(task_row(task, row), slice * LANES + lane);
    }
    if thread == 0u {
        atomicStore(&spoiled, 0u);
    }
    workgroupBarrier();

    var cursor = task.start;
    loop {
        let step = next_step(task, &cursor);
        if is_idle(step, thread) { break; }
        let taken = keys_in(task, step, team);
{% for c in keys %}
        let key{{ c }} = Key(taken.slots[{{ c }}], taken.positions[{{ c }}], step.log_count);
        let source{{ c }} = source_at(task, key{{ c }}.slot);
{% endfor %}

{% for r in rows %}
        var products{{ r }} = vec4f();
{% endfor %}
{% for d in range(head_quads) %}
        let keys{{ d }} = mat4x4f({% for c in keys %}key_quad(source{{ c }}, {{ d }}u * LANES + lane), {% endfor %});
  {% for r in rows %}
        products{{ r }} = add_dots(products{{ r }}, queries[{{ r }}][{{ d }}][lane], keys{{ d }});
  {% endfor %}
{% endfor %}
{% if has_subgroups %}
        for (var apart = 1u; apart < shuffled; apart *= 2u) {
  {% for r in rows %}
            products{{ r }} += subgroupShuffleXor(products{{ r }}, apart);
  {% endfor %}
        }
{% endif %}
        if shuffled < LANES {
{% for r in rows %}
            shares[{{ r }}][team][lane] = products{{ r }};
{% endfor %}
            workgroupBarrier();
            sum_quarters(team, lane, shuffled);
            workgroupBarrier();
{% for r in rows %}
            products{{ r }} = {% for n in range(4) %}{{ " + " if n else "" }}quarters[{{ r }}][team][{{ n }}]{% endfor %};
{% endfor %}
        }

        var visible = mask_from(step, 0u, team);
{% for c in keys %}
        visible &= ~select(0x11111111u << {{ c }}u, 0u, source{{ c }}.is_present);
  {% for r in rows %}
        var score{{ r }}_{{ c }} = score_of(pair_of(row{{ r }}, key{{ c }}), products{{ r }}[{{ c }}]);
  {% endfor %}
{% endfor %}
{{ settle(rows, "visible") }}
{% for r in rows %}
  {% for c in keys if keep_hooks %}
        if lane == 0u { keep_score(row{{ r }}, score{{ r }}_{{ c }}); }
  {% endfor %}
        let peak{{ r }} = higher(slope{{ r }}, highest(slope{{ r }}, {% for c in keys %}score{{ r }}_{{ c }}, {% endfor %}), softmax{{ r }}.peak);
        let decay{{ r }} = exp(lead(slope{{ r }}, softmax{{ r }}.peak, peak{{ r }}));
        let weights{{ r }} = exp(vec4f({% for c in keys %}lead(slope{{ r }}, score{{ r }}_{{ c }}, peak{{ r }}), {% endfor %}));
        let added{{ r }} = {% for c in keys %}{{ " + " if c else "" }}sums_of(row{{ r }}, key{{ c }}.position, weights{{ r }}[{{ c }}]){% endfor %};
        softmax{{ r }} = Softmax(peak{{ r }}, fma(softmax{{ r }}.sums, vec3f(decay{{ r }}), added{{ r }}));
        let factors{{ r }} = vec4f({% for c in keys %}value_weight(row{{ r }}, key{{ c }}.position, weights{{ r }}[{{ c }}]), {% endfor %});
{% endfor %}

{% for d in range(value_quads) %}
        var values{{ d }} = mat4x4f({% for c in keys %}value_quad(source{{ c }}, {{ d }}u * LANES + lane), {% endfor %});
{% endfor %}
        // A weight of 0 would not hide NaN.
        if !has_finite_sum({% for d in range(value_quads) %}{{ " + " if d else "" }}(values{{ d }}[0] + values{{ d }}[1]) + (values{{ d }}[2] + values{{ d }}[3]){% endfor %}) {
            let unsound = {% for d in range(value_quads) %}{{ " | " if d else "" }}make_finite(&values{{ d }}){% endfor %};
            atomicOr(&spoiled, visible & (unsound * 0x11111111u));
        }
{% for d in range(value_quads) %}
  {% for r in rows %}
        output{{ r }}_{{ d }} = fma(output{{ r }}_{{ d }}, vec4f(decay{{ r }}), weigh_lines(factors{{ r }}, values{{ d }}));
  {% endfor %}
{% endfor %}
    }

    if lane == 0u {
{% for r in rows %}
        softmaxes[{{ r }}][team] = softmax{{ r }};
{% endfor %}
    }
{% for d in range(value_quads) %}
    workgroupBarrier();
  {% for r in rows %}
    shares[{{ r }}][team][lane] = output{{ r }}_{{ d }};
  {% endfor %}
    workgroupBarrier();
    merge_teams(task, team, lane, {{ d }}u * LANES + lane);
{% endfor %}
}

// Stores one quad of the outputs in `shares`. The teams divide the rows.
fn merge_teams(task: Task, team: u32, lane: u32, quad: u32) {
    for (var index = team; index < task.rows; index += TEAMS) {
        let row = task_row(task, index);
        var softmax = empty_softmax();
        var values = vec4f();
        for (var other = 0u; other < TEAMS; other++) {
            let merged = merge(slope_of(row), softmax, softmaxes[index][other]);
            softmax = merged.softmax;
            values = values * merged.decay + shares[index][other][lane] * merged.weight;
        }
        let is_spoiled = ((atomicLoad(&spoiled) >> (4u * index)) & 15u) != 0u;
        store_result(task.part, row, quad, nans_if(is_spoiled, values), totals_of(row, softmax).factor);
        if quad == 0u {
            store_softmax(partial_at(task.part, row.record), softmax);
        }
    }
}
