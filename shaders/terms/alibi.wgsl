// ALiBi: `score -= slope[h] * |d|`.

{{ param("slopes: u32") }}

fn alibi_slope(row: Row) -> f32 {
    return bitcast<f32>(schedule_word(params.slopes + row.head - params.first_head));
}

fn alibi_score(pair: Pair, score: f32) -> f32 {
    return score - alibi_slope(pair.row) * f32(abs(distance_of(pair.row, pair.key.position)));
}
