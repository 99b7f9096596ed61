// A pass that fills each record's table by distance with the product of its query and each
// distance's vector.

{% include "terms/shared/vector_piece.wgsl" %}

fn product_size() -> ProductSize {
    return ProductSize(params.columns, head_size());
}

fn left_quad(row: Row, quad: u32) -> vec4f {
    return q_quad(q_at(row_index(row)), quad, head_size());
}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
    return vectors_quad(vectors_at(vector_index(block, column)), quad, head_size());
}

fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
    tables[(params.distance_tables + first_cell(row)) / 4u + column_quad] = bitcast<vec4u>(sums);
}
