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

// The keys of one item and key head. They lie in order from the oldest's slot, round to the first.
struct KeyMap {
    item: u32,
    key_head: u32,
    // The position that slot 0 had in the oldest key's lap of a ring.
    origin: u32,
    oldest_slot: u32,
    held: u32,
    // That of the item's row 0.
    first_position: u32,
}

fn key_map_of(row: Row) -> KeyMap {
    let stored = schedule_quad(params.key_maps + (row.item - params.first_item) * params.key_map_stride);
    return KeyMap(row.item, row.head / params.group, stored.x, stored.y, stored.z, stored.w);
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

// A key and its value. One that is not there may hold NaN, and reads as zeros.
struct Source {
    index: vec4u,
    is_present: bool,
}

fn source_of(map: KeyMap, slot: u32, is_present: bool) -> Source {
    return Source(vec4u(map.item, map.key_head, slot, 0u), is_present);
}

fn key_quad(source: Source, quad: u32) -> vec4f {
    return k_quad(k_at(source.index), quad, select(0u, params.head_size, source.is_present));
}

fn value_quad(source: Source, quad: u32) -> vec4f {
    return v_quad(v_at(source.index), quad, select(0u, params.value_size, source.is_present));
}

fn value_element(source: Source, column: u32) -> f32 {
    return select(0.0, v_scalar(v_at(vec4u(source.index.xyz, column))), source.is_present);
}
