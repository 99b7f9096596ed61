// A soft cap: `score = cap * tanh(score / cap)`.

{{ param("cap: f32") }}

// The built-in overflows for large arguments on some drivers, and loses digits near zero.
fn careful_tanh(x: f32) -> f32 {
    let decay = exp(-2.0 * min(abs(x), 15.0));
    let s = min(x * x, 1.0);
    let series = x + x * s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * (62.0 / 2835.0))));
    return select(series, sign(x) * (1.0 - decay) / (1.0 + decay), abs(x) >= 0.25);
}

fn softcap_score(pair: Pair, score: f32) -> f32 {
    return select(params.cap * careful_tanh(score / params.cap), score, !is_finite(score));
}

fn softcap_derivative(pair: Pair, score: f32) -> f32 {
    let capped = careful_tanh(score / params.cap);
    return 1.0 - capped * capped;
}
