// The caller's own number for each pair. At or below -1e30, it hides the pair.

fn bias_score(pair: Pair, score: f32) -> f32 {
    let added = bias_scalar(bias_at(vec4u(row_index(pair.row).xyz, pair.key.slot)));
    return select(score + added, HIDDEN, is_hiding(added));
}

{{ param("bias_gradients: u32") }}

fn bias_keep_gradients(row: Row, key: Key, gradients: Gradients) {
    keep_by_pair(params.bias_gradients, row, key, gradients.score);
}
