// Position terms by distance: a table for each head (T5) or for each record (Shaw, Transformer-XL).
// Transformer-XL's content biases come before the tables, and Shaw's kept scores after them.

{% if stores_single_terms %}
// Threads may not write to different components of one vector.
@group(0) @binding({{ binding.terms }}) var<storage, read_write> terms: array<u32>;

fn term_bits(at: u32) -> u32 {
    return terms[at];
}
{% else %}
@group(0) @binding({{ binding.terms }}) var<storage, read_write> terms: array<vec4u>;

fn term_bits(at: u32) -> u32 {
    return terms[at / 4u][at % 4u];
}
{% endif %}

fn table_width() -> u32 {
    return u32(params.highest - params.lowest) + 1u;
}

fn table_of(row: Row) -> u32 {
    return params.first_term + row.{{ "head" if scheme == "t5" else "record" }} * params.term_stride;
}

fn term_at(table: u32, distance: i32) -> u32 {
    return table + u32(clamp(distance, params.lowest, params.highest) - params.lowest);
}

fn term_of(table: u32, distance: i32) -> f32 {
    return bitcast<f32>(term_bits(term_at(table, distance)));
}
