// Where each key lives. Kernels know keys by position, and reach `k` and `v` only through here.
// The host's side is in `src/schedule/key_map.rs`.

// The slots of each item.
{{ param("keys: u32") }}
// The slots that are bound.
{{ param("first_slot: u32") }}
{{ param("end_slot: u32") }}
{{ param("key_maps: u32") }}
// 0 where all items share one.
{{ param("key_map_stride: u32") }}

// The quad at which each item has its `pages`.
{{ param("page_lists: u32") }}
{{ param("pool_pages: u32") }}
// The key that a copy of the scales starts with.
{{ param("first_stored_key: u32") }}
// The word of the tables at which a page table from the device has been copied.
{{ param("page_table: u32") }}

// The keys of one item and key head. They lie in order from the oldest's slot, round to the first.
struct KeyMap {
    item: u32,
    key_head: u32,
    // The position that slot 0 had in the oldest key's lap of a ring, or would have in a packed sequence.
    origin: u32,
    oldest_slot: u32,
    // One past the last slot that has a key.
    held: u32,
    // That of the item's row 0.
    first_position: u32,
    {% if page_size %}
    // The first word and the length of the item's list of pages, and the range of its freed slots.
    pages: vec4u,
    {% endif %}
}

fn key_map_of(row: Row) -> KeyMap {
    let stored = schedule_quad(params.key_maps + (row.item - params.first_item) * params.key_map_stride);
    {% set pages = ", schedule_quad(params.page_lists + row.item - params.first_item)" if page_size else "" %}
    return KeyMap(row.item, row.head / params.group, stored.x, stored.y, stored.z, stored.w{{ pages }});
}

fn slot_of(map: KeyMap, position: u32) -> u32 {
    let unwrapped = position - map.origin;
    return select(unwrapped, unwrapped - params.keys, unwrapped >= params.keys);
}

fn position_of(map: KeyMap, slot: u32) -> u32 {
    return map.origin + slot + select(0u, params.keys, slot < map.oldest_slot);
}

fn nearest_bound(slot: u32) -> u32 {
    return clamp(slot, params.first_slot, params.end_slot - 1u);
}

{% if page_size %}
const PAGE_SIZE = {{ page_size }}u;

// Any slot has an entry of the table. One on the device may name a page past the pool.
fn page_of(map: KeyMap, slot: u32) -> u32 {
    let gap_start = (map.pages.z + PAGE_SIZE - 1u) / PAGE_SIZE;
    let gap = max(map.pages.w / PAGE_SIZE, gap_start) - gap_start;
    let word = map.pages.x + min(slot / PAGE_SIZE - select(0u, gap, slot >= map.pages.w), max(map.pages.y, 1u) - 1u);
    {% if pages_are_copied %}
    return u32(min(table_number(params.page_table + word), f32(params.pool_pages)));
    {% else %}
    return schedule_word(word);
    {% endif %}
}
{% endif %}

// A key and its value. One that is not there may hold NaN, and reads as zeros.
struct Source {
    index: vec4u,
    is_present: bool,
    {% if pages_are_copied %}
    // Its page is past the pool, so the key reads as NaN.
    is_lost: bool,
    {% endif %}
}

fn source_of(map: KeyMap, slot: u32, is_present: bool) -> Source {
    {% if page_size %}
    let page = page_of(map, slot);
    let index = vec4u(min(page, params.pool_pages - 1u), map.key_head, slot % PAGE_SIZE, 0u);
    let is_held = is_present & ((slot < map.pages.z) | (slot >= map.pages.w));
    {% else %}
    let index = vec4u(map.item, map.key_head, slot, 0u);
    let is_held = is_present;
    {% endif %}
    return Source(index, is_held{{ ", page >= params.pool_pages" if pages_are_copied else "" }});
}

{% for name, size, is_scaled in [["k", "head_size", k_is_scaled], ["v", "value_size", v_is_scaled]] if is_scaled %}
{{ param(name ~ "_scales: u32") }}
{{ param(name ~ "_copy_strides: vec4u") }}

// What the integers of a column stand for.
fn {{ name }}_scale(source: Source, column: u32) -> f32 {
    let index = vec4u(source.index.xyz, min(column, {{ size }}() - 1u) / 32u);
    {% if (name ~ "_scales") in binding %}
    let scale = {{ name }}_scales_scalar({{ name }}_scales_at(index));
    {% else %}
    let scale = table_number(params.{{ name }}_scales + dot(index - vec4u(0u, 0u, params.first_stored_key, 0u), params.{{ name }}_copy_strides));
    {% endif %}
    return select(0.0, scale, source.is_present);
}

{% endfor %}
fn key_quad(source: Source, quad: u32) -> vec4f {
    var key = k_quad(k_at(source.index), quad, select(0u, head_bound(), source.is_present));
{% if pages_are_copied %}
    key.x = nan_if(source.is_lost, key.x);
{% endif %}
    return key{{ " * k_scale(source, 4u * quad)" if k_is_scaled else "" }};
}

fn value_quad(source: Source, quad: u32) -> vec4f {
    let stored = v_quad(v_at(source.index), quad, select(0u, value_bound(), source.is_present));
    return stored{{ " * v_scale(source, 4u * quad)" if v_is_scaled else "" }};
}

// These two are for f16, as it is stored. They read a key that is not there like any other.
fn key_words(source: Source, quad: u32) -> vec2u {
    return k_words(k_at(source.index), quad, head_bound()){{ " | vec2u(select(0u, 0x7e00u, source.is_lost), 0u)" if pages_are_copied else "" }};
}

fn value_words(source: Source, quad: u32) -> vec2u {
    return v_words(v_at(source.index), quad, value_bound());
}

fn value_element(source: Source, column: u32) -> f32 {
    let stored = select(0.0, v_scalar(v_at(vec4u(source.index.xyz, column))), source.is_present);
    return stored{{ " * v_scale(source, column)" if v_is_scaled else "" }};
}
