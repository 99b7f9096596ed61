// Dropout. Stored seeds depend on this draw, so it must never change.

// The low and the high word of the seed.
{{ param("seed: vec4u") }}
// A pair whose draw is below this is dropped.
{{ param("least_kept: u32") }}
{{ param("dropout_gain: f32") }}

// MurmurHash3's finaliser.
fn scrambled(word: u32) -> u32 {
    let first = (word ^ (word >> 16u)) * 0x85ebca6bu;
    let second = (first ^ (first >> 13u)) * 0xc2b2ae35u;
    return second ^ (second >> 16u);
}

// With one word, rows of a long call would share their draws.
fn absorbed(words: vec2u, word: u32) -> vec2u {
    return vec2u(scrambled(words.x ^ word), scrambled(words.y + word));
}

fn dropout_drop(row: Row, score: Score) -> bool {
    let of_seed = absorbed(absorbed(vec2u(0x9e3779b9u, 0x7f4a7c15u), params.seed.x), params.seed.y);
    let of_row = absorbed(absorbed(absorbed(of_seed, row.item), row.head), row.position);
    let key_position = row.position + bitcast<u32>(score.distance);
    return scrambled(scrambled(of_row.x ^ key_position) ^ of_row.y) < params.least_kept;
}

fn dropout_gain() -> f32 {
    return params.dropout_gain;
}
