// The two sides of a backward kernel. A task holds its own, walks the other, and sums for its own.
//
// By rows, a tile of rows walks keys, and sums the gradients of its queries. By keys, a tile of
// keys walks rows, and sums the gradients of its keys and values. Each side has a vector of the
// head's size and one of the value's, so one kernel serves both ways.

{% include "band/task.wgsl" %}
{% include "backward/prepared.wgsl" %}
{% include "backward/pair.wgsl" %}
{% include "backward/sums.wgsl" %}
{% include "runtime/multiply.wgsl" %}
{% set own_side, other_side = ("key", "row") if by_keys else ("row", "key") %}

struct RowSide {
    row: Row,
    saved: Saved,
    // What its table by distance has at both ends.
    ends: vec2f,
}

struct KeySide {
    key: Key,
    source: Source,
}

fn row_side(task: Task, entry: u32) -> RowSide {
    let row = row_of(entry, task.repeat);
{% if table_hooks %}
    return RowSide(row, load_saved(row), vec2f(look_up(row, params.lowest), look_up(row, params.highest)));
{% else %}
    return RowSide(row, load_saved(row), vec2f());
{% endif %}
}

fn key_side(task: Task, position: u32) -> KeySide {
    let key = Key(nearest_bound(slot_of(task.map, position)), position, 0.0);
    return KeySide(key, source_at(task, key.slot));
}

fn row_head(side: RowSide, quad: u32) -> vec4f {
    return {% for part in range(query_parts) %}{{ " + " if part else "" }}prepared_quad(query_at(side.row, {{ part }}u), quad, head_bound()){% endfor %};
}

fn row_value(side: RowSide, quad: u32) -> vec4f {
    return prepared_quad(output_gradient_at(side.row), quad, value_bound());
}

fn key_head(side: KeySide, quad: u32) -> vec4f {
    return finite(key_quad(side.source, quad));
}

fn key_value(side: KeySide, quad: u32) -> vec4f {
    return value_quad(side.source, quad);
}

// These four are for f16, as it is stored. A key may not be finite.
fn row_head_words(side: RowSide, quad: u32, part: u32) -> vec2u {
    return prepared_words(query_at(side.row, part), quad, head_bound());
}

fn row_value_words(side: RowSide, quad: u32) -> vec2u {
    return prepared_words(output_gradient_at(side.row), quad, value_bound());
}

fn key_head_words(side: KeySide, quad: u32, part: u32) -> vec2u {
    return key_words(side.source, quad);
}

fn key_value_words(side: KeySide, quad: u32) -> vec2u {
    return value_words(side.source, quad);
}

alias Own = {{ own_side | capitalize }}Side;
alias Other = {{ other_side | capitalize }}Side;

fn own_of(task: Task, line: u32) -> Own {
    return {{ own_side }}_side(task, schedule_word(task.entries + line));
}

fn other_of(task: Task, word: u32) -> Other {
    return {{ other_side }}_side(task, word);
}

// The runs of a tile of keys go over the words at which rows' entries are listed.
fn other_in(task: Task, step: Step, number: u32) -> Other {
    let position = position_in(task, step, number);
    return other_of(task, {{ "schedule_word(position)" if by_keys else "position" }});
}
{% for name, kind in [("own", own_side), ("other", other_side)] %}
  {% for vector in ["head", "value"] %}

fn {{ name }}_{{ vector }}(side: {{ name | capitalize }}, quad: u32) -> vec4f {
    return {{ kind }}_{{ vector }}(side, quad);
}
  {% endfor %}
{% endfor %}

struct Sides {
    row: RowSide,
    key: KeySide,
}

fn sides_of(own: Own, other: Other) -> Sides {
    return Sides({{ "other, own" if by_keys else "own, other" }});
}

fn key_in(sides: Sides, log_count: f32) -> Key {
    return Key(sides.key.key.slot, sides.key.key.position, log_count);
}

fn pair_in(sides: Sides, log_count: f32) -> Pair {
    return pair_of(sides.row.row, key_in(sides, log_count));
}

fn gradients_in(sides: Sides, pair: Pair, product: f32, value_product: f32, is_named: bool) -> Gradients {
    return gradients_of(pair, sides.row.saved, product, value_product, is_named & sides.key.source.is_present);
}
