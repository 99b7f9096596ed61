// NaN and infinity are found and made by their bits. WGSL leaves them undefined, so a compiler may
// turn a comparison round, and `max` or `exp` may drop them. Sums and products do carry them.

fn is_finite(number: f32) -> bool {
    return (bitcast<u32>(number) & 0x7f800000u) != 0x7f800000u;
}

fn are_finite(quad: vec4f) -> vec4<bool> {
    return (bitcast<vec4u>(quad) & vec4u(0x7f800000u)) != vec4u(0x7f800000u);
}

fn is_zero(number: f32) -> bool {
    return bitcast<u32>(number) << 1u == 0u;
}

// From -1e30 down to minus infinity, as callers mark what is not there.
fn is_hiding(number: f32) -> bool {
    return bitcast<u32>(number) - 0xf149f2cau <= 0xff800000u - 0xf149f2cau;
}

fn nan_if(is_nan: bool, number: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(number) | select(0u, 0x7fc00000u, is_nan));
}

fn nans_if(is_nan: bool, quad: vec4f) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(quad) | vec4u(select(0u, 0x7fc00000u, is_nan)));
}

// For a factor whose partner is 0 wherever it is not seen, and that may hold NaN there.
fn finite(quad: vec4f) -> vec4f {
    return select(vec4f(), quad, are_finite(quad));
}

// A quick test of many numbers at once. Huge finite ones may fail it too.
fn has_finite_sum(quad: vec4f) -> bool {
    return is_finite(quad.x + quad.y + quad.z + quad.w);
}

// Makes four lines `finite`, and returns a bit for each that was not.
fn make_finite(lines: ptr<function, mat4x4f>) -> u32 {
    var changed = 0u;
{% for c in range(4) %}
    changed |= select({{ 2 ** c }}u, 0u, all(are_finite((*lines)[{{ c }}])));
    (*lines)[{{ c }}] = finite((*lines)[{{ c }}]);
{% endfor %}
    return changed;
}
