// From a query and a key to a score. Every kernel scores its pairs here, through the terms' hooks.

{# Whether `score_of` can give `HIDDEN`. #}
{% set terms_may_hide = score_hooks or outer_hooks or visible_hooks %}
{{ param("scale: f32") }}

// WGSL has no infinities. A hidden score is far below the peak of a row that has seen no key,
// which is far below any visible score.
const HIDDEN = -2e38f;
const NO_PEAK = -1e38f;
// Stands for a wild score. It becomes its row's peak, and so marks the row through all merging.
const SPOILED = 1e38f;

fn is_hidden(score: f32) -> bool {
    return bitcast<u32>(score) == bitcast<u32>(HIDDEN);
}

// NaN, infinite, or from 2^125 on, where it could be taken for one of the three above.
fn is_wild(score: f32) -> bool {
    return (bitcast<u32>(score) & 0x7fffffffu) >= 0x7e000000u;
}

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
    // 0 if the slope is in `value` after all.
    distance: i32,
}

fn query_quad(row: Row, quad: u32) -> vec4f {
    var query = q_quad(q_at(row_index(row)), quad, head_bound());
{% for term in query_hooks %}
    query = {{ term }}_query(row, quad, query);
{% endfor %}
    return query;
}

// A query that a term has changed is no f16 any more, but the sum of two: the nearest finite one,
// and what that leaves.
fn part_of(query: vec4f, part: u32) -> vec4f {
{% if query_hooks %}
    let bounded = clamp(query, vec4f(-65504.0), vec4f(65504.0));
    let nearest = vec4f(unpack_f16(pack_f16(bounded.xy)), unpack_f16(pack_f16(bounded.zw)));
    return select(query - nearest, nearest, part == 0u);
{% else %}
    return query;
{% endif %}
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

{% for term in outer_hooks %}
// A function may hide a pair whose score is wild, but cannot make that score a number.
fn outer_of(pair: Pair, score: f32) -> f32 {
    let given = {{ term }}_outer(pair, select(score, 0.0, is_wild(score)));
    return select(select(given, score, is_wild(score)), HIDDEN, is_hiding(given));
}

{% endfor %}
fn slope_loss(pair: Pair) -> f32 {
    return slope_of(pair.row) * f32(abs(distance_of(pair.row, pair.key.position)));
}

// It may be wild, until it has been through `hidden_unless`.
fn score_of(pair: Pair, product: f32) -> Score {
    var score = Score(inner_score(pair, product), distance_of(pair.row, pair.key.position));
{% if outer_hooks and slope_hooks %}
    // The function takes the score with the slope in it, which rounds a far key's. But most only add
    // to it, and give the same without the slope, which can then stay apart.
    let loss = slope_loss(pair);
    let whole = outer_of(pair, score.value - loss);
    let apart = outer_of(pair, score.value);
    let is_same = !is_wild(abs(whole) + abs(apart)) & (abs(apart - loss - whole) <= 5e-7 * abs(loss));
    score = Score(select(whole, apart, is_same), select(0, score.distance, is_same));
{% elif outer_hooks %}
    score.value = outer_of(pair, score.value);
{% endif %}
{% for term in visible_hooks %}
    if tests_pairs {
        score.value = select(HIDDEN, score.value, {{ term }}_visible(pair.row, pair.key.position));
  {% if visible_may_misread %}
        score.value = select(spoiled_if_misread(score.value), HIDDEN, is_hidden(score.value));
  {% endif %}
    }
{% endfor %}
    return Score(score.value + pair.key.log_count, score.distance);
}

fn hidden_unless(score: Score, is_visible: bool) -> Score {
    let value = select(score.value, SPOILED, is_wild(score.value));
    return Score(select(HIDDEN, value, is_visible & !is_hidden(score.value)), score.distance);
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
{% for addend in ["high * pieces.x", "low * pieces.x", "high * pieces.y", "low * pieces.y", "high * pieces.z", "low * pieces.z"] %}
    sum = max(sum + {{ addend }}, HIDDEN);
{% endfor %}
    return sum;
}

// What a pair's value is weighed by. The softmax's sum has the whole weight all the same.
fn value_weight(row: Row, position: u32, weight: f32) -> f32 {
{% for term in drop_hooks %}
    return select(weight, 0.0, {{ term }}_drop(row, position));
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

fn is_item_spoiled(item: u32) -> bool {
    return false{% for term in spoil_hooks %} | {{ term }}_spoil(item){% endfor %};
}
