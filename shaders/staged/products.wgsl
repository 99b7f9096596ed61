// Stage 1: the tiled product QKᵀ.

{% include "band/rows.wgsl" %}
{% include "product/product.wgsl" %}
{% include "band/strips.wgsl" %}
{% include "staged/pairs.wgsl" %}

fn product_size() -> ProductSize {
    return ProductSize(params.end_slot - params.first_slot, head_size());
}

fn left_quad(row: Row, quad: u32) -> vec4f {
    return query_quad(row, quad);
}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
    return key_quad(source_of(block.map, params.first_slot + column, true), quad);
}

fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
    let first = params.first_slot + 4u * column_quad;
    for (var n = 0u; n < min(4u, params.end_slot - first); n++) {
        scores[pair_at(row, first + n)] = sums[n];
    }
}
