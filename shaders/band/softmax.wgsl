// The online softmax, and the partial results that it leaves in `state`.

// The part that holds each record's whole result.
{{ param("merged_part: u32") }}
// Of the values in a partial result: none, where tasks write the output.
{{ param("partial_quads: u32") }}

struct Softmax {
    peak: Score,
    // The weights of all keys, then of the two sets that a term tallies.
    sums: vec3f,
}

fn empty_softmax() -> Softmax {
    return Softmax(Score(NO_PEAK, 0), vec3f());
}

fn higher(slope: f32, a: Score, b: Score) -> Score {
{% if slope_hooks %}
    let is_first = lead(slope, a, b) > 0.0;
    return Score(select(b.value, a.value, is_first), select(b.distance, a.distance, is_first));
{% else %}
    return Score(max(a.value, b.value), 0);
{% endif %}
}

fn highest(slope: f32, a: Score, b: Score, c: Score, d: Score) -> Score {
    return higher(slope, higher(slope, a, b), higher(slope, c, d));
}

// A key's share of `Softmax.sums`.
fn sums_of(row: Row, position: u32, weight: f32) -> vec3f {
{% for term in tally_hooks %}
    return vec3f(weight, select(vec2f(), vec2f(value_weight(row, position, weight)), {{ term }}_tally(distance_of(row, position))));
{% else %}
    return vec3f(weight, 0.0, 0.0);
{% endfor %}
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
    return (part * params.records + record) * (params.partial_quads + 1u);
}

fn load_values(partial: u32, quad: u32) -> vec4f {
    return bitcast<vec4f>(words_of(state[partial + quad]));
}

fn store_values(partial: u32, quad: u32, values: vec4f) {
    if 4u * quad < value_size() {
        state[partial + quad] = quad_of(bitcast<vec4u>(values));
    }
}

// For a row that has seen a value that is not finite. Its softmax stays right.
fn spoil_values(partial: u32) {
    for (var quad = 0u; quad < quads_of(value_size()); quad++) {
        state[partial + quad] = quad_of(vec4u(0x7fc00000u));
    }
}

fn load_softmax(partial: u32) -> Softmax {
    let stored = words_of(state[partial + params.partial_quads]);
    let floats = bitcast<vec4f>(stored);
    // A part that no task wrote is all zeros.
    let peak = select(floats.x, NO_PEAK, floats.y == 0.0);
{% if tally_hooks %}
    return Softmax(Score(peak, 0), floats.yzw);
{% else %}
    return Softmax(Score(peak, bitcast<i32>(stored.z)), vec3f(floats.y, 0.0, 0.0));
{% endif %}
}

fn store_softmax(partial: u32, softmax: Softmax) {
    let bits = bitcast<vec4u>(vec4f(softmax.peak.value, softmax.sums));
{% if tally_hooks %}
    state[partial + params.partial_quads] = quad_of(bits);
{% else %}
    state[partial + params.partial_quads] = quad_of(vec4u(bits.xy, bitcast<u32>(softmax.peak.distance), 0u));
{% endif %}
}
