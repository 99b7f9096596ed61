// The gradients of one pair. Every backward kernel finds them here, through the terms' hooks.

struct Gradients {
    // Of `q·k`, before the scale.
    product: f32,
    // Of the inner score.
    score: f32,
    // No gradient: what the pair's value was multiplied by.
    weight: f32,
}

// The derivative of a pair's inner score by its product.
fn derivative_of(pair: Pair, product: f32) -> f32 {
    var derivative = params.scale;
    var value = scaled_product(pair, product);
{% for term in score_hooks %}
  {% if term in derivative_hooks %}
    derivative *= {{ term }}_derivative(pair, value);
  {% endif %}
    value = {{ term }}_score(pair, value);
{% endfor %}
    return derivative;
}

// `value_product` is that of the pair's value with the gradient of the row's output.
fn gradients_of(pair: Pair, saved: Saved, product: f32, value_product: f32, is_visible: bool) -> Gradients {
    let score = score_of(pair, product);
    let weight = weight_of(lead(slope_of(pair.row), score, saved.peak)) * saved.factor;
    var weight_gradient = value_product;
{% for term in value_product_hooks %}
    weight_gradient = {{ term }}_value_product(pair, weight_gradient);
{% endfor %}
    let gain = value_weight(pair.row, pair.key.position, output_gain());
    var gradient = weight * (gain * weight_gradient - saved.mean);
{% for term in outer_derivative_hooks %}
    gradient *= {{ term }}_outer_derivative(pair, inner_score(pair, product){{ " - slope_loss(pair)" if slope_hooks else "" }});
{% endfor %}
    let counts = is_visible & !is_zero(saved.factor){{ " & !is_hidden(score.value)" if terms_may_hide else "" }};
    let found = select(vec3f(), vec3f(gradient * derivative_of(pair, product), gradient, weight * gain), counts);
    return Gradients(found.x, found.y, found.z);
}

{# Whether a term must be shown the pairs beyond the tables by distance. One that tallies those need not. #}
{% set keeps_far_gradients = keep_gradients_hooks | reject("in", tally_gradients_hooks) | list | length > 0 %}
// A step may repeat a pair that its mask hides, so a term must not store zeros.
fn keep_gradients(row: Row, key: Key, gradients: Gradients) {
{% for term in keep_gradients_hooks %}
    {{ term }}_keep_gradients(row, key, gradients);
{% endfor %}
}

// A pair's share of two sums that a term has for each end of its tables by distance.
fn tallies_of(pair: Pair, gradients: Gradients) -> vec4f {
{% for term in tally_gradients_hooks %}
    let ends = ends_at(distance_of(pair.row, pair.key.position));
    return select(vec4f(), {{ term }}_tally_gradients(gradients).xxyy, ends.xyxy);
{% else %}
    return vec4f();
{% endfor %}
}
