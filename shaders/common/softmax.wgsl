// The online softmax, and the partial results that it leaves in `state`.

// WGSL has no infinities. A hidden score is far below the peak of a row that has seen no key,
// which is far below any visible score.
const HIDDEN = -2e38f;
const NO_PEAK = -1e38f;

// ALiBi's term is left out of `value` and applied to differences between scores. That subtracts
// distances as integers, so that a row whose visible keys are all far away loses no precision.
struct Score {
    value: f32,
    distance: i32,
}

struct Softmax {
    peak: Score,
    // The weights of all keys, then of those at the lowest and at the highest distance with a term.
    sums: vec3f,
}

fn empty_softmax() -> Softmax {
    return Softmax(Score(NO_PEAK, 0), vec3f());
}

fn slope_of(row: Row) -> f32 {
{% if scheme == "alibi" %}
    return bitcast<f32>(schedule_word(4u * params.constants + row.head));
{% else %}
    return 0.0;
{% endif %}
}

// How far `a` is above `b`.
fn lead(slope: f32, a: Score, b: Score) -> f32 {
{% if scheme == "alibi" %}
    return a.value - b.value - slope * f32(abs(a.distance) - abs(b.distance));
{% else %}
    return a.value - b.value;
{% endif %}
}

fn higher(slope: f32, a: Score, b: Score) -> Score {
{% if scheme == "alibi" %}
    let is_first = lead(slope, a, b) > 0.0;
    return Score(select(b.value, a.value, is_first), select(b.distance, a.distance, is_first));
{% else %}
    return Score(max(a.value, b.value), 0);
{% endif %}
}

// A key's share of `Softmax.sums`.
fn sums_of(weight: f32, score: Score) -> vec3f {
{% if shaw_values %}
    let is_lowest = score.distance <= params.lowest;
    let is_highest = (score.distance >= params.highest) & !is_lowest;
    return select(vec3f(), vec3f(weight), vec3(true, is_lowest, is_highest));
{% else %}
    return vec3f(weight, 0.0, 0.0);
{% endif %}
}

struct Merged {
    softmax: Softmax,
    // What the values so far and the next ones are multiplied by.
    decay: f32,
    weight: f32,
}

fn merge(slope: f32, so_far: Softmax, next: Softmax) -> Merged {
    let peak = higher(slope, next.peak, so_far.peak);
    let decay = exp(lead(slope, so_far.peak, peak));
    let weight = exp(lead(slope, next.peak, peak));
    return Merged(Softmax(peak, so_far.sums * decay + next.sums * weight), decay, weight);
}

// For each part and record: the weighted sum of values, then one quad for the softmax.
@group(0) @binding({{ binding.state }}) var<storage, read_write> state: array<Quad>;

fn partial_at(part: u32, record: u32) -> u32 {
    return (part * params.records + record) * (quads_of(params.value_size) + 1u);
}

fn load_values(partial: u32, quad: u32) -> vec4f {
    return bitcast<vec4f>(words_of(state[partial + quad]));
}

fn store_values(partial: u32, quad: u32, values: vec4f) {
    if 4u * quad < params.value_size {
        state[partial + quad] = quad_of(bitcast<vec4u>(values));
    }
}

fn load_softmax(partial: u32) -> Softmax {
    let stored = words_of(state[partial + quads_of(params.value_size)]);
    let floats = bitcast<vec4f>(stored);
    // A part that no task wrote is all zeros.
    let peak = select(floats.x, NO_PEAK, floats.y == 0.0);
{% if shaw_values %}
    return Softmax(Score(peak, 0), floats.yzw);
{% else %}
    return Softmax(Score(peak, bitcast<i32>(stored.z)), vec3f(floats.y, 0.0, 0.0));
{% endif %}
}

fn store_softmax(partial: u32, softmax: Softmax) {
    let bits = bitcast<vec4u>(vec4f(softmax.peak.value, softmax.sums));
{% if shaw_values %}
    state[partial + quads_of(params.value_size)] = quad_of(bits);
{% else %}
    state[partial + quads_of(params.value_size)] = quad_of(vec4u(bits.xy, bitcast<u32>(softmax.peak.distance), 0u));
{% endif %}
}
