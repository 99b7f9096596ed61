// Brings in a shader's terms. A term declares which of these hooks it has, each as `<term>_<hook>`:
//
//   fn query(row: Row, quad: u32, query: vec4f) -> vec4f
//   fn table(row: Row, distance: i32) -> f32      constant beyond `lowest` and `highest`
//   fn key_table(row: Row, key: Key, distance: i32) -> f32
//   fn product(pair: Pair, product: f32) -> f32
//   fn score(pair: Pair, score: f32) -> f32       `HIDDEN` hides the pair
//   fn outer(pair: Pair, score: f32) -> f32       after all of those and the slope
//   fn visible(row: Row, position: u32) -> bool
//   fn slope(row: Row) -> f32                     what a score loses for each unit of distance
//   fn keep(row: Row, score: Score)
//   fn tally(distance: i32) -> vec2<bool>         which of two further sums the weight joins
//   fn keys(item: u32, slot: u32) -> u32          as `present_keys`
//   fn rows(item: u32, index: u32) -> vec2u       as `present_rows`
//   fn spoil(item: u32) -> bool                   whether all its rows are NaN
//   fn sink(row: Row) -> f32
//   fn drop(row: Row, position: u32) -> bool      whether the pair's value is left out
//   fn gain() -> f32                              what outputs are multiplied by
//
// The backward pass has these too:
//
//   fn derivative(pair: Pair, score: f32) -> f32                  of its `score`, unless that is 1
//   fn outer_derivative(pair: Pair, score: f32) -> f32            of its `outer`
//   fn value_product(pair: Pair, product: f32) -> f32             as `product`, for the values
//   fn keep_gradients(row: Row, key: Key, gradients: Gradients)
//   fn tally_gradients(gradients: Gradients) -> vec2f             summed beyond each end of the tables

{% if "tables" in binding %}
{% include "terms/shared/tables.wgsl" %}
{% endif %}
{% for term in terms %}
{% include "terms/" ~ term ~ ".wgsl" %}
{% endfor %}
