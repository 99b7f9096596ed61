// The product of each query with the position vector of each distance: Shaw and Transformer-XL.

{% set shifts_rows = scheme == "xl" %}
{% include "common/strips.wgsl" %}
{% include "common/terms.wgsl" %}

fn product_size() -> ProductSize {
    return ProductSize(params.take, params.head_size);
}

fn left_quad(row: Row, quad: u32) -> vec4f {
    return q_quad(q_at(row_index(row)), quad, params.head_size);
}
{% if shifts_rows %}

fn row_shift(block: Block, quad: u32) -> vec4f {
    return xl_position_bias_quad(xl_position_bias_at(vec4u(0u, 0u, block.first.head, 0u)), quad, params.head_size);
}
{% endif %}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
    return vectors_quad(vectors_at(vec4u(0u, block.first.head, column, 0u)), quad, params.head_size);
}

fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
    terms[(table_of(row) + params.skip) / 4u + column_quad] = bitcast<vec4u>(sums);
}
