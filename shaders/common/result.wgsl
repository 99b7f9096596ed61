// Leaves a quad of a row's weighted values in one of its parts, or their average in the output.

fn store_result(part: u32, row: Row, quad: u32, values: vec4f, sum: f32) {
{% if "output" in binding %}
    if params.writes_output != 0u {
        let average = select(values * (1.0 / sum), vec4f(), sum == 0.0);
        output_store_quad(output_at(row_index(row)), quad, params.value_size, average);
        return;
    }
{% endif %}
    store_values(partial_at(part, row.record), quad, values);
}
