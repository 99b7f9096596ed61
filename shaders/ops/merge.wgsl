// Merges attention over two sets of keys: either the outputs, or their denominators.

{% include "runtime/pointwise.wgsl" %}

// The peak of no key.
const EMPTY = -2e30f;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if !is_inside(place) {
        return;
    }
    let of_first = first_statistics_quad(first_statistics_at(place.row), 0u, 2u).xy;
    let of_second = second_statistics_quad(second_statistics_at(place.row), 0u, 2u).xy;
    let is_empty = vec2(is_hiding(of_first.x), is_hiding(of_second.x));
    let is_spoiled = !all(are_finite(vec4f(of_first, of_second)) | is_empty.xxyy);
    let peaks = select(vec2f(of_first.x, of_second.x), vec2f(EMPTY), is_empty);
    let sums = select(vec2f(of_first.y, of_second.y), vec2f(1.0), is_empty);
    let peak = max(peaks.x, peaks.y);
    // The bound keeps the argument where every driver's `exp` is defined.
    let weights = sums * exp(max(peaks - peak, vec2f(-100.0)));
    let total = weights.x + weights.y;
{% if "first" in binding %}
    // An empty part may hold NaN.
    let one = select(first_quad(first_at(place.row), place.quad, params.shape.w), vec4f(), is_empty.x);
    let other = select(second_quad(second_at(place.row), place.quad, params.shape.w), vec4f(), is_empty.y);
    let merged = one * (weights.x / total) + other * (weights.y / total);
{% else %}
    // Rows of statistics have two numbers, and rows of log-sum-exps one.
    let statistics = vec4f(peak, select(total, 0.0, all(is_empty)), 0.0, 0.0);
    let merged = select(vec4f(peak + log(total)), statistics, params.shape.w == 2u);
{% endif %}
    output_store_quad(output_at(place.row), place.quad, params.shape.w, nans_if(is_spoiled, merged));
}
