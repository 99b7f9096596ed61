// Stage 4: the tiled product of weights and values, added to each record.

{% include "common/strips.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/matrix.wgsl" %}
{% include "common/key_mask.wgsl" %}

fn product_size() -> ProductSize {
    return ProductSize(params.value_size, params.slots);
}

fn weight(row: Row, slot: u32) -> f32 {
    return select(0.0, scores[pair_at(row, params.first_slot + min(slot, params.slots - 1u))], slot < params.slots);
}

fn left_quad(row: Row, quad: u32) -> vec4f {
    return vec4f({% for n in range(4) %}weight(row, 4u * quad + {{ n }}u), {% endfor %});
}

fn value_element(block: Block, column: u32, slot: u32) -> f32 {
    let bound = min(slot, params.slots - 1u);
    let holds_key = (slot == bound) & (params.first_slot + slot < block.filled) & is_present(block.first.item, bound);
    return select(0.0, v_scalar(v_at(vec4u(block.key_head.xy, bound, column))), holds_key);
}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
    return vec4f({% for n in range(4) %}value_element(block, column, 4u * quad + {{ n }}u), {% endfor %});
}

fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
    let partial = partial_at(0u, row.record);
    store_values(partial, column_quad, load_values(partial, column_quad) + sums);
}
