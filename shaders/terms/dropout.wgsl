// Dropout. Stored seeds depend on this draw, so it must never change.

{% include "runtime/scramble.wgsl" %}
// The low and the high word of the seed.
{{ param("seed: vec4u") }}
// A pair whose draw is below this is dropped.
{{ param("least_kept: u32") }}
{{ param("dropout_gain: f32") }}

fn dropout_drop(row: Row, key_position: u32) -> bool {
    let of_seed = absorbed(absorbed(vec2u(0x9e3779b9u, 0x7f4a7c15u), params.seed.x), params.seed.y);
    let of_row = absorbed(absorbed(absorbed(of_seed, row.item), row.head), row.position);
    return scrambled(scrambled(of_row.x ^ key_position) ^ of_row.y) < params.least_kept;
}

fn dropout_gain() -> f32 {
    return params.dropout_gain;
}
