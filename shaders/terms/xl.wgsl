// Transformer-XL: the product is `(q + xl_content_bias)·k + (q + xl_position_bias)·xl_keys[t]`.

{{ param("xl_content_bias: u32") }}

fn xl_query(row: Row, quad: u32, query: vec4f) -> vec4f {
    let inside = is_within(quad, head_bound());
    let line = small_line(params.xl_content_bias, row.head, head_size());
    return query + select(vec4f(), bitcast<vec4f>(tables[line / 4u + select(0u, quad, inside)]), inside);
}

fn xl_table(row: Row, distance: i32) -> f32 {
    return table_number(params.distance_tables + distance_cell(row.record, distance));
}

fn xl_product(pair: Pair, product: f32) -> f32 {
    return product + pair.looked_up;
}

fn xl_keep_gradients(row: Row, key: Key, gradients: Gradients) {
    keep_by_distance(params.gradient_tables, row, key, gradients.product);
}

fn xl_tally_gradients(gradients: Gradients) -> vec2f {
    return vec2f(gradients.product, 0.0);
}
{% if pass == "keys" %}

{% set shifts_rows = true %}
{% include "terms/shared/vectors.wgsl" %}

fn row_shift(block: Block, quad: u32) -> vec4f {
    return xl_position_bias_quad(xl_position_bias_at(vec4u(0u, 0u, block.first.head, 0u)), quad, head_size());
}
{% endif %}
