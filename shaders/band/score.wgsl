// From a query and a key to a score. Every kernel scores its pairs here, through the terms' hooks.

{{ param("scale: f32") }}

// WGSL has no infinities. A hidden score is far below the peak of a row that has seen no key,
// which is far below any visible score.
const HIDDEN = -2e38f;
const NO_PEAK = -1e38f;

struct Key {
    slot: u32,
    position: u32,
    // The log of the number of times that the pattern names the key.
    log_count: f32,
}

struct Pair {
    row: Row,
    key: Key,
    // What the tables by distance have for this pair.
    looked_up: f32,
}

// A slope is left out of `value`, and applied to differences between scores. That subtracts
// distances as integers, so that a row whose visible keys are all far away loses no precision.
struct Score {
    value: f32,
    distance: i32,
}

fn query_quad(row: Row, quad: u32) -> vec4f {
    var query = q_quad(q_at(row_index(row)), quad, params.head_size);
{% for term in query_hooks %}
    query = {{ term }}_query(row, quad, query);
{% endfor %}
    return query;
}

fn look_up(row: Row, distance: i32) -> f32 {
{% for term in table_hooks %}
    return {{ term }}_table(row, distance);
{% else %}
    return 0.0;
{% endfor %}
}

// The same for a key's own table, of which the row decides only the item and the head.
fn look_up_by_key(row: Row, key: Key, distance: i32) -> f32 {
{% for term in key_table_hooks %}
    return {{ term }}_key_table(row, key, distance);
{% else %}
    return 0.0;
{% endfor %}
}

fn pair_of(row: Row, key: Key) -> Pair {
    let distance = distance_of(row, key.position);
    return Pair(row, key, look_up(row, distance){{ " + look_up_by_key(row, key, distance)" if key_table_hooks else "" }});
}

fn scaled_product(pair: Pair, product: f32) -> f32 {
    var value = product;
{% for term in product_hooks %}
    value = {{ term }}_product(pair, value);
{% endfor %}
    return value * params.scale;
}

fn inner_score(pair: Pair, product: f32) -> f32 {
    var value = scaled_product(pair, product);
{% for term in score_hooks %}
    value = {{ term }}_score(pair, value);
{% endfor %}
    return value;
}
{% if visible_hooks %}

// False during a step whose pairs are all known to be visible.
var<private> tests_pairs: bool = true;
{% endif %}

fn score_of(pair: Pair, product: f32) -> Score {
    var value = inner_score(pair, product);
{% for term in outer_hooks %}
    value = {{ term }}_outer(pair, value);
{% endfor %}
{% for term in visible_hooks %}
    if tests_pairs {
        value = select(HIDDEN, value, {{ term }}_visible(pair.row, pair.key.position));
    }
{% endfor %}
    return Score(value + pair.key.log_count, distance_of(pair.row, pair.key.position));
}

fn hidden_unless(score: Score, is_visible: bool) -> Score {
    return Score(select(HIDDEN, score.value, is_visible), score.distance);
}

fn slope_of(row: Row) -> f32 {
{% for term in slope_hooks %}
    return {{ term }}_slope(row);
{% else %}
    return 0.0;
{% endfor %}
}

// How far `a` is above `b`.
fn lead(slope: f32, a: Score, b: Score) -> f32 {
{% if slope_hooks %}
    return a.value - b.value - slope * f32(abs(a.distance) - abs(b.distance));
{% else %}
    return a.value - b.value;
{% endif %}
}

// `exp(exponent)`, or 0 where its products could be subnormal, which processors are slow at.
fn weight_of(exponent: f32) -> f32 {
    return exp(select(exponent, NO_PEAK, exponent < -60.0));
}

// `value + slope * |distance|`, for where those nearly cancel. Pieces of 12 bits have exact products.
// The bound changes no sum, and keeps compilers from adding them in another order.
fn plus_slope(value: f32, slope: f32, distance: i32) -> f32 {
    let high = bitcast<f32>(bitcast<u32>(slope) & 0xfffff000u);
    let low = slope - high;
    let pieces = vec3f(vec3u(u32(abs(distance))) & vec3u(0xff000000u, 0xfff000u, 0xfffu));
    var sum = value;
{% for product in ["high * pieces.x", "low * pieces.x", "high * pieces.y", "low * pieces.y", "high * pieces.z", "low * pieces.z"] %}
    sum = max(sum + {{ product }}, HIDDEN);
{% endfor %}
    return sum;
}

// What a pair's value is weighed by. The softmax's sum has the whole weight all the same.
fn value_weight(row: Row, score: Score, weight: f32) -> f32 {
{% for term in drop_hooks %}
    return select(weight, 0.0, {{ term }}_drop(row, score));
{% else %}
    return weight;
{% endfor %}
}

fn output_gain() -> f32 {
    return 1.0{% for term in gain_hooks %} * {{ term }}_gain(){% endfor %};
}

// Call it once for each pair, with the final score.
fn keep_score(row: Row, score: Score) {
{% for term in keep_hooks %}
    {{ term }}_keep(row, score);
{% endfor %}
}

// A bit for each slot from this one to the next multiple of 32, set where there is a key.
fn present_keys(item: u32, slot: u32) -> u32 {
    return 0xffffffffu{% for term in keys_hooks %} & {{ term }}_keys(item, slot){% endfor %};
}

fn is_present(item: u32, slot: u32) -> bool {
    return (present_keys(item, slot) & 1u) != 0u;
}

// Likewise for rows. `x` has the bits, and `y` says how many they are.
fn present_rows(item: u32, index: u32) -> vec2u {
{% for term in rows_hooks %}
    return {{ term }}_rows(item, index);
{% else %}
    return vec2u(1u);
{% endfor %}
}
