// ALiBi: `score -= slope[h] * |d|`.

{{ param("slopes: u32") }}

fn alibi_slope(row: Row) -> f32 {
    return bitcast<f32>(schedule_word(params.slopes + row.head - params.first_head));
}
