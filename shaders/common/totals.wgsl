// What a finished softmax comes to.

struct Totals {
    // Turns sums into averages. It is 0 for a row that sees no key.
    factor: f32,
    lse: f32,
}

fn peak_score(row: Row, softmax: Softmax) -> f32 {
    return lead(slope_of(row), softmax.peak, Score(0.0, 0));
}

fn totals_of(row: Row, softmax: Softmax) -> Totals {
    let sum = softmax.sums.x;
    if sum == 0.0 {
        return Totals(0.0, HIDDEN);
    }
    return Totals(1.0 / sum, peak_score(row, softmax) + log(sum));
}

fn load_totals(row: Row) -> Totals {
    let partial = partial_at(params.merged_part, row.record);
{% if is_settled %}
    let stored = load_values(partial, quads_of(params.value_size));
    return Totals(stored.x, stored.y);
{% else %}
    return totals_of(row, load_softmax(partial));
{% endif %}
}
