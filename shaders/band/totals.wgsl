// What a finished softmax comes to, and the results that follow from it.

{% include "band/softmax.wgsl" %}
// Whether the dispatch has its rows' whole results, which then go straight to the output.
{{ param("writes_output: u32") }}

// The softmax's denominator, sinks included, is `sum * exp(peak)`. All are NaN if a score was wild.
struct Totals {
    // Turns weighted values into their average. It is 0 only for a row that sees no key.
    factor: f32,
    peak: f32,
    sum: f32,
}

fn totals_of(row: Row, softmax: Softmax) -> Totals {
    let is_empty = (softmax.sums.x == 0.0) | ((present_rows(row.item, row.index).x & 1u) == 0u);
    var peak = select(lead(slope_of(row), softmax.peak, Score(0.0, 0)), HIDDEN, is_empty);
    var sum = select(softmax.sums.x, 0.0, is_empty);
    var is_spoiled = (softmax.peak.value > SPOILED / 2.0) & !is_empty;
    // What the keys' weights are multiplied by.
    var share = output_gain();
{% for term in sink_hooks %}
    {
        let given = {{ term }}_sink(row);
        is_spoiled |= is_wild(given) & !is_hiding(given) & !is_empty;
        let sink = select(given, HIDDEN, is_wild(given));
        let decay = exp(min(peak - sink, 0.0));
        share *= decay;
        sum = sum * decay + select(exp(min(sink - peak, 0.0)), 0.0, sink == HIDDEN);
        peak = max(peak, sink);
    }
{% endfor %}
    let factor = select(max(share / sum, 0x1p-126f), 0.0, is_empty);
    let totals = nans_if(is_spoiled | is_item_spoiled(row.item), vec4f(factor, peak, sum, 0.0));
    return Totals(totals.x, totals.y, totals.z);
}

fn load_totals(row: Row) -> Totals {
    return totals_of(row, load_softmax(partial_at(params.merged_part, row.record)));
}

fn store_output(row: Row, quad: u32, values: vec4f, factor: f32) {
    // A padded query may have left NaN.
    let average = select(values * factor, vec4f(), is_zero(factor));
    output_store_quad(output_at(row_index(row)), quad, value_size(), average);
}

// Leaves a quad of a row's weighted values in one of its parts, or their average in the output.
fn store_result(part: u32, row: Row, quad: u32, values: vec4f, factor: f32) {
{% if "output" in binding %}
    if params.writes_output != 0u {
        store_output(row, quad, values, factor);
        return;
    }
{% endif %}
    store_values(partial_at(part, row.record), quad, values);
}
