// Adds Shaw's value vectors to each record, weighted by the keys at their distance.

{% include "common/strips.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/terms.wgsl" %}

fn product_size() -> ProductSize {
    return ProductSize(params.value_size, params.take);
}

fn left_quad(row: Row, quad: u32) -> vec4f {
    let softmax = load_softmax(partial_at(params.merged_part, row.record));
    let first = params.skip + 4u * min(quad, quads_of(params.take) - 1u);
    let kept = terms[(table_of(row) + params.to_scores + first) / 4u];
    let scores = bitcast<vec4f>(kept ^ vec4u(bitcast<u32>(HIDDEN)));
    let columns = first + vec4u(0u, 1u, 2u, 3u);
    // No score is kept for the two ends, which are one column where the table has only one.
    let weights = exp(scores - softmax.peak.value)
        + select(vec4f(), vec4f(softmax.sums.y), columns == vec4u())
        + select(vec4f(), vec4f(softmax.sums.z), columns == vec4u(table_width() - 1u));
    return select(vec4f(), weights, 4u * quad < params.take);
}

fn vector_element(block: Block, column: u32, distance: u32) -> f32 {
    let index = vec4u(0u, block.first.head, min(distance, params.take - 1u), column);
    return select(0.0, vectors_scalar(vectors_at(index)), distance < params.take);
}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
    return vec4f({% for n in range(4) %}vector_element(block, column, 4u * quad + {{ n }}u), {% endfor %});
}

fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
    let partial = partial_at(params.merged_part, row.record);
    store_values(partial, column_quad, load_values(partial, column_quad) + sums);
}
