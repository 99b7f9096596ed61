// Merges attention over two sets of keys: either the outputs, or their log-sum-exps.

{% include "ops/pointwise.wgsl" %}

// At or below this, a log-sum-exp is that of no key.
const EMPTY = -1e30f;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if !is_inside(place) {
        return;
    }
    let stored = vec2f(first_lse_scalar(first_lse_at(place.row)), second_lse_scalar(second_lse_at(place.row)));
    let is_empty = stored <= vec2f(EMPTY);
    let lse = select(stored, vec2f(2.0 * EMPTY), is_empty);
    let peak = max(lse.x, lse.y);
    // The bound keeps the argument where every driver's `exp` is defined.
    let weights = exp(max(lse - peak, vec2f(-100.0)));
    let total = weights.x + weights.y;
{% if binding.first is defined %}
    // An empty part may hold NaN.
    let one = select(first_quad(first_at(place.row), place.quad, params.shape.w), vec4f(), is_empty.x);
    let other = select(second_quad(second_at(place.row), place.quad, params.shape.w), vec4f(), is_empty.y);
    let merged = one * (weights.x / total) + other * (weights.y / total);
{% else %}
    let merged = vec4f(peak + log(total));
{% endif %}
    output_store_quad(output_at(place.row), place.quad, params.shape.w, merged);
}
