// From a product `q·k` to a score. Every kernel scores its pairs here.

{% if has_terms %}
{% set stores_single_terms = shaw_values %}
{% include "common/terms.wgsl" %}
{% endif %}
{% include "common/key_mask.wgsl" %}

// A bias or a pattern term at or below this hides its key.
const HIDING = -1e30f;

// Positions wrap at 32 bits, and their differences are exact.
fn distance_of(row: Row, key_position: u32) -> i32 {
    return bitcast<i32>(key_position - row.position);
}

fn position_term(row: Row, distance: i32) -> f32 {
    return {{ "term_of(table_of(row), distance)" if has_terms else "0.0" }};
}
{% if softcap %}

// The built-in overflows for large arguments on some drivers, and loses digits near zero.
fn careful_tanh(x: f32) -> f32 {
    let decay = exp(-2.0 * min(abs(x), 15.0));
    let s = min(x * x, 1.0);
    let series = x + x * s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * (62.0 / 2835.0))));
    return select(sign(x) * (1.0 - decay) / (1.0 + decay), series, abs(x) < 0.25);
}
{% endif %}

struct Key {
    // Counted from the first slot that is bound.
    slot: u32,
    position: u32,
    // The log of the number of times that the pattern lists the key.
    log_count: f32,
}

fn score_of(row: Row, key: Key, product: f32, term: f32, is_visible: bool) -> Score {
    var value = params.scale * {{ "(product + term)" if scheme in ["shaw", "xl"] else "product" }};
{% if softcap %}
    value = params.softcap * careful_tanh(value / params.softcap);
{% endif %}
    value += key.log_count{{ " + term" if scheme == "t5" else "" }};
{% if "bias" in binding %}
    let added = bias_scalar(bias_at(vec4u(row.item, row.head, row.index, key.slot)));
    let is_shown = is_visible & !(added <= HIDING);
    return Score(select(HIDDEN, value + added, is_shown), distance_of(row, key.position));
{% else %}
    return Score(select(HIDDEN, value, is_visible), distance_of(row, key.position));
{% endif %}
}

// Shaw's value vectors need the weight at each distance. The two clipped ends are in `Softmax.sums`.
fn keep_score(row: Row, score: Score) {
{% if shaw_values %}
    if (score.distance > params.lowest) & (score.distance < params.highest) & (score.value != HIDDEN) {
        // Cleared memory then reads as HIDDEN.
        let bits = bitcast<u32>(score.value) ^ bitcast<u32>(HIDDEN);
        terms[term_at(table_of(row), score.distance) + params.to_scores] = bits;
    }
{% endif %}
}
