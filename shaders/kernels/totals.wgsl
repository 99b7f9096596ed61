// Writes each record's softmax denominator: either its log, or its peak and its sum.

{% include "band/rows.wgsl" %}
{% include "band/totals.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let record = thread_index(invocation);
    if record < params.records {
        let row = row_of_record(record);
        let totals = load_totals(row);
{% if "lse" in binding %}
        let log_sum = select(log(totals.sum), 0.0, is_zero(totals.sum));
        lse_store(lse_at(vec4u(0u, row.item, row.head, row.index)), totals.peak + log_sum);
{% else %}
        // Applying a slope rounds the keys' peak. The sum takes what that loses, up to a bound that
        // keeps merged sums far from the ends of f32.
        let highest = load_softmax(partial_at(params.merged_part, record)).peak;
        let slope = slope_of(row);
        var lost = 0.0;
        if totals.peak == lead(slope, highest, Score(0.0, 0)) {
            // Of the peak's two terms, the larger is taken from it first.
            let by_value = lead(slope, highest, Score(totals.peak, 0));
            let by_slope = highest.value - plus_slope(totals.peak, slope, highest.distance);
            lost = select(by_slope, by_value, abs(highest.value) >= abs(slope * f32(highest.distance)));
        }
        let sum = totals.sum * exp(clamp(lost, -32.0, 32.0));
        statistics_store_quad(statistics_at(row_index(row)), 0u, 2u, vec4f(totals.peak, sum, 0.0, 0.0));
{% endif %}
    }
}
