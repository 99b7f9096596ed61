// Rotary embeddings: turns pairs of columns by an angle that grows with the row's position.
//
// Angles are fractions of a turn in 64-bit fixed point, so whole turns drop out exactly.

{% include "runtime/pointwise.wgsl" %}
// The columns that turn.
{{ param("rotated: u32") }}
// For each item: the low and the high word of the first row's position.
{{ param("positions: array<vec4u, " ~ items ~ ">") }}

// For each quad of columns: the low words of their turns per position, then the high words.
// They are negated for the first column of a pair, so that one formula serves both.
@group(0) @binding({{ binding.turns }}) var<storage, read> turns: array<vec4u>;

fn high_product(a: u32, b: vec4u) -> vec4u {
    let a_low = a & 0xffffu;
    let b_low = b & vec4u(0xffffu);
    let b_high = b >> vec4u(16u);
    // The carries that this drops are worth less than 2^-30 of a turn.
    return (a >> 16u) * b_high + (((a >> 16u) * b_low) >> vec4u(16u)) + ((a_low * b_high) >> vec4u(16u));
}

// The angles of a quad, in units of 2^-32 of a turn.
fn angles_of(place: Place) -> vec4u {
    let start = params.positions[place.row.x];
    let low = start.x + place.row.z;
    let high = start.y + u32(low < start.x);
    let turns_low = turns[2u * place.quad];
    return high_product(low, turns_low) + low * turns[2u * place.quad + 1u] + high * turns_low;
}

// `own * cos + partner * sin`. WGSL's own `sin` and `cos` may be off by 2^-11, so these are Taylor
// series around the nearest quarter turn.
fn turned(own: vec4f, partner: vec4f, angles: vec4u) -> vec4f {
    let quarters = (angles + 0x20000000u) >> vec4u(30u);
    let x = vec4f(bitcast<vec4i>(angles - (quarters << vec4u(30u)))) * (6.283185307179586 / 4294967296.0);
    let s = x * x;
    let sine = x * (1.0 + s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0)))));
    let cosine = 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0))));
    let is_odd = (quarters & vec4u(1u)) == vec4u(1u);
    let value = select(own * cosine + partner * sine, partner * cosine - own * sine, is_odd);
    return select(value, -value, quarters >= vec4u(2u));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if !is_inside(place) {
        return;
    }
    let rotated = params.rotated;
    let columns = 4u * place.quad + vec4u(0u, 1u, 2u, 3u);
    let own = input_quad(input_at(place.row), place.quad, params.shape.w);
{% if is_interleaved %}
    let partner = own.yxwz;
{% elif in_quads %}
    let partner = input_quad(input_at(place.row), (place.quad + rotated / 8u) % (rotated / 4u), rotated);
{% else %}
    let partners = (columns + rotated / 2u) % rotated;
    let partner = vec4f({% for n in range(4) %}input_scalar(input_at(vec4u(place.row.xyz, partners[{{ n }}]))), {% endfor %});
{% endif %}
    let value = select(own, turned(own, partner, angles_of(place)), columns < vec4u(rotated));
    output_store_quad(output_at(place.row), place.quad, params.shape.w, value);
}
