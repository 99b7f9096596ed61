// What the backward pass knows of each record: one quad of `Saved`, its query, and the gradient of
// its output. They have 0 for what is not finite, so that hidden pairs add nothing. Only `Saved` has
// NaN, and passes it to the pairs that its row sees.

{# Whether both vectors are in f16 and not f32. The query may then have two parts, as `part_of` makes them. #}
{% set prepares_halves = prepares_halves | default(false) %}
{% set query_parts = query_parts | default(1) %}
{{ param("record_quads: u32") }}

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

// The quads of `prepared` that a vector takes.
fn room_for(size: u32) -> u32 {
    return quads_of({{ "(size + 1u) / 2u" if prepares_halves else "size" }});
}

fn saved_at(row: Row) -> u32 {
    return row.record * params.record_quads;
}

fn query_at(row: Row, part: u32) -> u32 {
    return saved_at(row) + 1u + part * room_for(head_size());
}

fn output_gradient_at(row: Row) -> u32 {
    return query_at(row, {{ query_parts }}u);
}

{% if prepares_halves %}
fn prepared_words(first: u32, quad: u32, size: u32) -> vec2u {
    let inside = is_within(quad, size);
    let stored = words_of(prepared[first + select(0u, quad / 2u, inside)]);
    return select(vec2u(), select(stored.xy, stored.zw, quad % 2u == 1u), inside);
}

fn prepared_quad(first: u32, quad: u32, size: u32) -> vec4f {
    let words = prepared_words(first, quad, size);
    return vec4f(unpack_f16(words.x), unpack_f16(words.y));
}
{% else %}
fn prepared_quad(first: u32, quad: u32, size: u32) -> vec4f {
    let inside = is_within(quad, size);
    return select(vec4f(), bitcast<vec4f>(words_of(prepared[first + select(0u, quad, inside)])), inside);
}
{% endif %}

fn load_saved(row: Row) -> Saved {
    let stored = words_of(prepared[saved_at(row)]);
    let floats = bitcast<vec4f>(stored);
    return Saved(Score(floats.x, bitcast<i32>(stored.y)), floats.z, floats.w);
}
