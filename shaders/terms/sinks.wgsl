// Attention sinks: `exp(sinks[h])` joins the softmax's denominator.

{{ param("sinks: u32") }}

fn sinks_sink(row: Row) -> f32 {
    return table_number(small_line(params.sinks, row.head, 1u));
}
