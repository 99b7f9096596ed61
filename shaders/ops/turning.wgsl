// Turns pairs of columns by an angle that grows with the row's position.
//
// Angles are fractions of a turn in 64-bit fixed point, so whole turns drop out exactly. For each quad
// of columns, `table` starts with the low words of their turns per position, and then the high words.
// They are negated for the first column of a pair, so that one formula serves both. With several axes,
// a third quad has each column's axis.
//
// The shader supplies `position_on(at: u32, axis: u32) -> vec2u`: a row's low and high word.

// The columns that turn, and what they are multiplied by.
{{ param("rotated: u32") }}
{{ param("gain: f32") }}

fn high_product(a: vec4u, b: vec4u) -> vec4u {
    let a_low = a & vec4u(0xffffu);
    let a_high = a >> vec4u(16u);
    let b_low = b & vec4u(0xffffu);
    let b_high = b >> vec4u(16u);
    // The carries that this drops are worth less than 2^-30 of a turn.
    return a_high * b_high + ((a_high * b_low) >> vec4u(16u)) + ((a_low * b_high) >> vec4u(16u));
}

// In units of 2^-32 of a turn.
fn angles_of(quad: u32, at: u32) -> vec4u {
    let first = {{ 3 if axes > 1 else 2 }}u * quad;
{% for n in range(4) %}
    let position{{ n }} = {{ "position_on(at, table[first + 2u][" ~ n ~ "])" if axes > 1 else "position0" if n else "position_on(at, 0u)" }};
{% endfor %}
    let low = vec4u(position0.x, position1.x, position2.x, position3.x);
    let high = vec4u(position0.y, position1.y, position2.y, position3.y);
    return high_product(low, table[first]) + low * table[first + 1u] + high * table[first];
}

fn columns_of(quad: u32) -> vec4u {
    return 4u * quad + vec4u(0u, 1u, 2u, 3u);
}

fn partners_of(quad: u32) -> vec4u {
    return (columns_of(quad) {{ "^ vec4u(1u)" if is_interleaved else "+ params.rotated / 2u" }}) % params.rotated;
}

// `own * cos + partner * sin`. WGSL's own `sin` and `cos` may be off by 2^-11, so these are Taylor
// series around the nearest quarter turn.
fn turned(own: vec4f, partner: vec4f, quad: u32, at: u32) -> vec4f {
    let angles = angles_of(quad, at);
    let quarters = (angles + 0x20000000u) >> vec4u(30u);
    let x = vec4f(bitcast<vec4i>(angles - (quarters << vec4u(30u)))) * (6.283185307179586 / 4294967296.0);
    let s = x * x;
    let sine = x * (1.0 + s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362880.0)))));
    let cosine = 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0))));
    let is_odd = (quarters & vec4u(1u)) == vec4u(1u);
    let value = params.gain * select(own * cosine + partner * sine, partner * cosine - own * sine, is_odd);
    return select(own, select(value, -value, quarters >= vec4u(2u)), columns_of(quad) < vec4u(params.rotated));
}
