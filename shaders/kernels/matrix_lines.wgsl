// How the matrix kernels multiply. A tile's own vectors and its sums stay in matrices, a strip of
// lines for each subgroup. A step's vectors pass through `fetched` as they are stored.
//
// Products pass through `scores`, where a few threads share each line, and go back as `weights`.
// Scaling the sums takes such a round trip too, so kernels do it seldom.

{% include "product/cooperative.wgsl" %}
{% from "product/lines.wgsl" import lines, square %}
{% set side_quads, step_quads = side // 4, step_keys // 4 %}
{% set own_quads = range(step_quads * tile_rows // threads) %}
{% set strip_squares, step_squares = range(tile_rows // strips // side), range(step_keys // side) %}
{% set weight_pitch, score_pitch = step_quads + 2, step_quads + 1 %}
{% set widest = [head_quads, value_quads] | max %}
{# The threads that fetch one quad of a step's vectors. #}
{% set fetchers = threads // step_quads %}

const LINE_THREADS = {{ threads // tile_rows }}u;
const OWN_QUADS = {{ own_quads | length }}u;

{{ lines("fetched", "f16", [step_keys * (widest + 2), 4 * widest * weight_pitch] | max) }}
{{ lines("weights", "f16", tile_rows * weight_pitch) }}
{{ lines("scores", "f32", tile_rows * score_pitch) }}
// What the threads of a line tell each other.
var<workgroup> shares: array<array<vec4u, TILE_ROWS>, LINE_THREADS>;
// Set by any thread whose line's sums must be scaled in this step.
var<workgroup> rescales: u32;
var<workgroup> step_kind: u32;

const IDLE = 0u;
const FIRST = 1u;
const LATER = 2u;

// Where a thread stands.
struct Place {
    // The first line of its subgroup's strip.
    strip: u32,
    // Its line, which of that line's threads it is, and the first of the step's quads that it has there.
    line: u32,
    share: u32,
    first_own: u32,
    // The quad of the step's vectors that it fetches, and its first quad of their columns.
    fetched_quad: u32,
    column: u32,
}

fn place_of(thread: u32, subgroup: u32) -> Place {
    let share = thread / TILE_ROWS;
    // Eight neighbouring threads read eight neighbouring quads.
    let column = thread % 8u + thread / (2u * STEP_KEYS) * 8u;
    let strip = subgroup % STRIPS * (TILE_ROWS / STRIPS);
    return Place(strip, thread % TILE_ROWS, share, share * OWN_QUADS, thread / 8u % (STEP_KEYS / 4u), column);
}

// naga allows matrices only under conditions that it can see to be uniform.
fn start_step(step: Step, thread: u32, kind: u32) -> u32 {
    if thread == 0u {
        step_kind = select(kind, IDLE, step.keys == 0u);
        rescales = 0u;
    }
    return workgroupUniformLoad(&step_kind);
}

// Four bits for each of the thread's own quads, and then ones. A word of a mask has 32 of a line's pairs.
fn own_mask(step: Step, place: Place) -> u32 {
    var bits = ALL_VISIBLE;
    if step.mask != 0u {
        bits = schedule_word(step.mask + place.first_own / 8u * TILE_ROWS + place.line) >> (place.first_own % 8u * 4u);
    }
    return bits | {{ 2 ** 32 - 16 ** (own_quads | length) }}u;
}

fn own_scores(place: Place, quad: u32) -> vec4f {
    return scores_get(place.line * {{ score_pitch }}u + place.first_own + quad);
}

fn set_own_scores(place: Place, quad: u32, numbers: vec4f) {
    scores_set(place.line * {{ score_pitch }}u + place.first_own + quad, numbers);
}

fn set_own_weights(place: Place, quad: u32, numbers: vec4<f16>) {
    weights_put(place.line * {{ weight_pitch }}u + place.first_own + quad, numbers);
}

fn halves_of(words: vec2u) -> vec4<f16> {
    return {{ "bitcast<vec4<f16>>(words)" if casts_across_widths else "vec4<f16>(vec4f(unpack_f16(words.x), unpack_f16(words.y)))" }};
}

// A quad of each of four vectors, as it is stored.
alias Fetched = array<vec2u, 4>;

fn matrix_of(quads: Fetched) -> mat4x4<f16> {
    return mat4x4<f16>({% for c in range(4) %}halves_of(quads[{{ c }}]), {% endfor %});
}

fn sum_of(quads: Fetched) -> vec2<f16> {
    let lines = matrix_of(quads);
    let sum = (lines[0] + lines[1]) + (lines[2] + lines[3]);
    return sum.xy + sum.zw;
}

// As `finite`. Only the largest exponent carries into the sign.
fn finite_words(words: vec2u) -> vec2u {
    let carries = ((words & vec2u(0x7c007c00u)) + 0x04000400u) >> vec2u(15u);
    return words & ~((carries & vec2u(0x10001u)) * 0xffffu);
}

// As `make_finite`.
fn make_words_finite(quads: ptr<function, Fetched>) -> u32 {
    var changed = 0u;
{% for c in range(4) %}
    let dropped{{ c }} = (*quads)[{{ c }}] ^ finite_words((*quads)[{{ c }}]);
    (*quads)[{{ c }}] ^= dropped{{ c }};
    changed |= min(dropped{{ c }}.x | dropped{{ c }}.y, 1u) << {{ c }}u;
{% endfor %}
    return changed;
}

{# A quad, unless it might pass the last of so many. #}
{% macro within(quad, first, count, quads) -%}
{{ "min(" ~ quad ~ " + " ~ first ~ "u, " ~ (quads - 1) ~ "u)" if first + count > quads else quad ~ " + " ~ first ~ "u" }}
{%- endmacro %}

{# Defines the squares `<name><strip square>_<square>` of the tile's vectors. Its block gives a quad. #}
{% macro hold(name, quads) %}
  {% for batch in range(quads // side_quads) | batch(step_squares | length) %}
    workgroupBarrier();
    for (var quad = 0u; quad < OWN_QUADS; quad++) {
        set_own_weights(place, quad, {{ caller(within("place.first_own + quad", loop.index0 * step_quads, step_quads, quads)) }});
    }
    workgroupBarrier();
    {% for s in strip_squares %}
      {% for d in batch %}
    let {{ name }}{{ s }}_{{ d }} = coopLoadT<Left>({{ square("weights", weight_pitch, "place.strip + " ~ s * side ~ "u", loop.index0 * side_quads) }});
      {% endfor %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Defines such squares of sums. #}
{% macro zeros(name, quads) %}
  {% for s in strip_squares %}
    {% for d in range(quads // side_quads) %}
    var {{ name }}{{ s }}_{{ d }} = Sums();
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Loads the thread's share of a step's vectors into `<name><turn>`. Its block gives the words of one
   of four vectors, at a quad. Nothing waits for them until they are put. #}
{% macro load(name, quads, keyword="") %}
  {% for first in range(0, quads, fetchers) %}
        {{ keyword }}{{ name }}{{ loop.index0 }} = Fetched(
    {% for c in range(4) %}
            {{ caller(c, within("place.column", first, fetchers, quads)) }},
    {% endfor %}
        );
  {% endfor %}
{% endmacro %}

{# Has those read as 0 where they are not finite, since a weight of 0 would not hide that. Its block
   then has `changed`, with a bit for each of the four vectors. #}
{% macro contain(name, quads) %}
  {% set turns = range(0, quads, fetchers) | length %}
        // A quick test, which large finite numbers may fail too.
        let {{ name }}_sum = {% for t in range(turns) %}{{ " + " if t else "" }}sum_of({{ name }}{{ t }}){% endfor %};
        if !is_finite(f32({{ name }}_sum.x + {{ name }}_sum.y)) {
            let changed = {% for t in range(turns) %}{{ " | " if t else "" }}make_words_finite(&{{ name }}{{ t }}){% endfor %};
{{ caller() }}
        }
{% endmacro %}

{# Puts those in `fetched`, with a line for each vector, or for each column if `is_transposed`. #}
{% macro put(name, quads, is_transposed=false) %}
  {% for first in range(0, quads, fetchers) %}
        {{ "if place.column < " ~ (quads - first) ~ "u " if first + fetchers > quads else "" }}{
            let put = {{ "transpose" if is_transposed else "" }}(matrix_of({{ name }}{{ loop.index0 }}));
    {% for c in range(4) %}
      {% if is_transposed %}
            fetched_put((4u * place.column + {{ 4 * first + c }}u) * {{ weight_pitch }}u + place.fetched_quad, put[{{ c }}]);
      {% else %}
            fetched_put((4u * place.fetched_quad + {{ c }}u) * {{ quads + 2 }}u + place.column + {{ first }}u, put[{{ c }}]);
      {% endif %}
    {% endfor %}
        }
  {% endfor %}
{% endmacro %}

{# Adds to the squares `sums` the products of the `fetched` vectors with each of the `held` ones. #}
{% macro multiply(sums, held, quads) %}
  {% for d in range(quads // side_quads) %}
    {% for n in step_squares %}
        {
            let right = coopLoad<Right>({{ square("fetched", quads + 2, n * side ~ "u", d * side_quads) }});
      {% for name in held %}
        {% for s in strip_squares %}
            {{ sums }}{{ s }}_{{ n }} = coopMultiplyAdd({{ name }}{{ s }}_{{ d }}, right, {{ sums }}{{ s }}_{{ n }});
        {% endfor %}
      {% endfor %}
        }
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Adds to the squares `sums` the transposed `fetched` vectors, by their `weights`. #}
{% macro weigh(sums, quads) %}
  {% for n in step_squares %}
        {
    {% for s in strip_squares %}
            let left{{ s }} = coopLoadT<Left>({{ square("weights", weight_pitch, "place.strip + " ~ s * side ~ "u", n * side_quads) }});
    {% endfor %}
    {% for d in range(quads // side_quads) %}
            let right{{ d }} = coopLoad<Right>({{ square("fetched", weight_pitch, d * side ~ "u", n * side_quads) }});
      {% for s in strip_squares %}
            {{ sums }}{{ s }}_{{ d }} = coopMultiplyAdd(left{{ s }}, right{{ d }}, {{ sums }}{{ s }}_{{ d }});
      {% endfor %}
    {% endfor %}
        }
  {% endfor %}
{% endmacro %}

{# Puts squares of sums in `scores`: as many as a step has, or those given. #}
{% macro show(sums, squares=step_squares) %}
  {% for s in strip_squares %}
    {% for d in squares %}
        coopStoreT({{ sums }}{{ s }}_{{ d }}, {{ square("scores", score_pitch, "place.strip + " ~ s * side ~ "u", loop.index0 * side_quads) }});
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Runs its block on each of the thread's quads of the sums, which is `own_scores(place, quad)`. The
   block is given that quad's number among all. #}
{% macro each_quad(sums, quads, loads_back=false) %}
  {% for batch in range(quads // side_quads) | batch(step_squares | length) %}
        workgroupBarrier();
{{ show(sums, batch) }}
        workgroupBarrier();
        for (var quad = 0u; quad < OWN_QUADS; quad++) {
{{ caller(loop.index0 * step_quads ~ "u + place.first_own + quad") }}
        }
    {% if loads_back %}
        workgroupBarrier();
      {% for s in strip_squares %}
        {% for d in batch %}
        {{ sums }}{{ s }}_{{ d }} = coopLoadT<Sums>({{ square("scores", score_pitch, "place.strip + " ~ s * side ~ "u", loop.index0 * side_quads) }});
        {% endfor %}
      {% endfor %}
    {% endif %}
  {% endfor %}
{% endmacro %}

{# Multiplies each line's sums by its `decay`. #}
{% macro rescale(sums, quads) %}
  {% call(number) each_quad(sums, quads, true) %}
            set_own_scores(place, quad, own_scores(place, quad) * decay);
  {% endcall %}
{% endmacro %}
