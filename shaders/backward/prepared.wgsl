// What the backward pass knows of each record: one quad of `Saved`, its query, and the gradient of
// its output. They are in f32, with 0 for what is not finite, so that hidden pairs add nothing. Only
// `Saved` has NaN, and passes it to the pairs that its row sees.

@group(0) @binding({{ binding.prepared }})
var<storage, {{ "read_write" if writable.prepared else "read" }}> prepared: array<Quad>;

struct Saved {
    peak: Score,
    // Turns `exp(score - peak)` into a weight. It is 0 for a row that sees no key, and NaN if a score
    // or the gradient of the output is not finite.
    factor: f32,
    // The mean of the weights' gradients, by weight, less the gradient of `lse`. A value that is not
    // finite makes it NaN.
    mean: f32,
}

fn saved_at(row: Row) -> u32 {
    return row.record * (1u + quads_of(params.head_size) + quads_of(params.value_size));
}

fn query_at(row: Row) -> u32 {
    return saved_at(row) + 1u;
}

fn output_gradient_at(row: Row) -> u32 {
    return query_at(row) + quads_of(params.head_size);
}

fn prepared_quad(first: u32, quad: u32, size: u32) -> vec4f {
    let is_inside = 4u * quad < size;
    return select(vec4f(), bitcast<vec4f>(words_of(prepared[first + select(0u, quad, is_inside)])), is_inside);
}

fn load_saved(row: Row) -> Saved {
    let stored = words_of(prepared[saved_at(row)]);
    let floats = bitcast<vec4f>(stored);
    return Saved(Score(floats.x, bitcast<i32>(stored.y)), floats.z, floats.w);
}
