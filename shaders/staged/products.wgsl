// Stage 1: the tiled product QKᵀ.

{% include "common/strips.wgsl" %}
{% include "common/matrix.wgsl" %}
{% if scheme == "xl" %}
{% include "common/terms.wgsl" %}
{% endif %}
{% include "common/query.wgsl" %}

fn product_size() -> ProductSize {
    return ProductSize(params.slots, params.head_size);
}

fn left_quad(row: Row, quad: u32) -> vec4f {
    return query_quad(row, quad);
}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
    return k_quad(k_at(vec4u(block.key_head.xy, column, 0u)), quad, params.head_size);
}

fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
    for (var n = 0u; n < min(4u, params.slots - 4u * column_quad); n++) {
        scores[pair_at(row, params.first_slot + 4u * column_quad + n)] = sums[n];
    }
}
