// Shaw: the key is `k + shaw_keys[t]`, and the value is `v + shaw_values[t]`.

{% set keeps_weights = keeps_weights | default(false) %}
// Like the tables by distance, with each pair's score. Cleared memory reads as `HIDDEN`.
{{ param("kept_scores: u32") }}

fn shaw_table(row: Row, distance: i32) -> f32 {
    return table_number(params.distance_tables + distance_cell(row.record, distance));
}

fn shaw_product(pair: Pair, product: f32) -> f32 {
    return product + pair.looked_up;
}

fn shaw_keep(row: Row, score: Score) {
    let is_kept = value_weight(row, row.position + bitcast<u32>(score.distance), 1.0) != 0.0;
    if !any(ends_at(score.distance)) & !is_hidden(score.value) & is_kept {
        let bits = bitcast<u32>(score.value) ^ bitcast<u32>(HIDDEN);
        tables[params.kept_scores + distance_cell(row.record, score.distance)] = bits;
    }
}

// Many keys share each of the two clipped ends, so those have sums and no kept score.
fn shaw_tally(distance: i32) -> vec2<bool> {
    return ends_at(distance);
}

// Like the tables by distance: each value vector's product with the gradient of the output, and the
// weight at each distance.
{{ param("value_tables: u32") }}
{{ param("weight_tables: u32") }}

fn shaw_value_product(pair: Pair, product: f32) -> f32 {
    let cell = distance_cell(pair.row.record, distance_of(pair.row, pair.key.position));
    return product + table_number(params.value_tables + cell);
}

fn shaw_keep_gradients(row: Row, key: Key, gradients: Gradients) {
    keep_by_distance(params.gradient_tables, row, key, gradients.product);
{% if keeps_weights %}
    keep_by_distance(params.weight_tables, row, key, gradients.weight);
{% endif %}
}

fn shaw_tally_gradients(gradients: Gradients) -> vec2f {
    return vec2f(gradients.product, gradients.weight);
}
{% if pass == "keys" %}

{% include "terms/shared/vectors.wgsl" %}
{% elif pass == "values" %}

// This pass adds the value vectors to each record, each weighted by the keys at its distance.

{% include "terms/shared/vector_piece.wgsl" %}
{% include "band/softmax.wgsl" %}

fn product_size() -> ProductSize {
    return ProductSize(value_size(), params.columns);
}

fn left_quad(row: Row, quad: u32) -> vec4f {
    let softmax = load_softmax(partial_at(params.merged_part, row.record));
    let first = 4u * min(quad, quads_of(params.columns) - 1u);
    let kept = tables[(params.kept_scores + first_cell(row) + first) / 4u];
    let scores = bitcast<vec4f>(kept ^ vec4u(bitcast<u32>(HIDDEN)));
    let columns = params.first_column + first + vec4u(0u, 1u, 2u, 3u);
    let weights = exp(scores - softmax.peak.value)
        + select(vec4f(), vec4f(softmax.sums.y), columns == vec4u())
        + select(vec4f(), vec4f(softmax.sums.z), columns == vec4u(table_width() - 1u));
    return select(vec4f(), weights, 4u * quad < params.columns);
}

fn vector_element(block: Block, column: u32, distance: u32) -> f32 {
    let index = vec4u(vector_index(block, min(distance, params.columns - 1u)).xyz, column);
    return select(0.0, vectors_scalar(vectors_at(index)), distance < params.columns);
}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
    return vec4f({% for n in range(4) %}vector_element(block, column, 4u * quad + {{ n }}u), {% endfor %});
}

fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
    let partial = partial_at(params.merged_part, row.record);
    store_values(partial, column_quad, load_values(partial, column_quad) + sums);
}
{% endif %}
