// For a matrix product on the tensor `vectors`, which has a vector for each distance.

{% include "product/product.wgsl" %}
{% include "band/strips.wgsl" %}
// The columns of the tables by distance that the dispatch takes, and the vector of the first.
{{ param("first_column: u32") }}
{{ param("columns: u32") }}
{{ param("first_vector: u32") }}

fn vector_index(block: Block, column: u32) -> vec4u {
    return vec4u(0u, block.first.head, params.first_vector + column, 0u);
}

fn first_cell(row: Row) -> u32 {
    return row.record * params.table_stride + params.first_column;
}
