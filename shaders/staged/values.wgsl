// Stage 4: the tiled product of weights and values, added to each record.

{% include "band/rows.wgsl" %}
{% include "product/product.wgsl" %}
{% include "band/strips.wgsl" %}
{% include "band/softmax.wgsl" %}
{% include "staged/pairs.wgsl" %}
// Whether the dispatch adds the second part, where recent keys are summed apart, to the first.
{{ param("joins: u32") }}

fn product_size() -> ProductSize {
    return ProductSize(value_size(), params.end_slot - params.first_slot);
}

fn weight(row: Row, slot: u32) -> f32 {
    return select(0.0, scores[pair_at(row, nearest_bound(slot))], slot < params.end_slot);
}

fn left_quad(row: Row, quad: u32) -> vec4f {
    return vec4f({% for n in range(4) %}weight(row, params.first_slot + 4u * quad + {{ n }}u), {% endfor %});
}

fn value(map: KeyMap, column: u32, slot: u32) -> f32 {
    let bound = nearest_bound(slot);
    return value_element(source_of(map, bound, (slot == bound) & (slot < map.held) & is_present(map.item, bound)), column);
}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
    return finite(vec4f({% for n in range(4) %}value(block.map, column, params.first_slot + 4u * quad + {{ n }}u), {% endfor %}));
}

fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
    let whole = partial_at(0u, row.record);
    let apart = partial_at(1u, row.record);
    let recent = load_values(apart, column_quad) + sums;
    let joins = params.joins != 0u;
    store_values(apart, column_quad, select(recent, vec4f(), joins));
    if joins {
        store_values(whole, column_quad, load_values(whole, column_quad) + recent);
    }
}
