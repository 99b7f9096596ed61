// The lists that a selector's dispatch takes. The host's side is in `src/schedule/choosable.rs`.

{% include "band/rows.wgsl" %}
// The first group of heads and their number, and likewise the lists of each.
{{ param("piece: vec4u") }}
// Of all the piece's items and groups.
{{ param("list_count: u32") }}
// The heads of a group.
{{ param("list_heads: u32") }}
// The first head that is bound and the end of them, and the first key head and their number.
{{ param("bound_heads: vec4u") }}
// The most that any of the lists is chosen from.
{{ param("blocks: u32") }}

struct List {
    // In tensors that go by list.
    index: vec4u,
    // It is chosen from so many blocks, of which those from `first_own` on hold its rows' positions.
    blocks: u32,
    first_own: u32,
    // The first of its rows that are not padding, and the end of them.
    rows: vec2u,
}

fn list_of(number: u32) -> List {
    let plane = number / params.piece.w;
    let own = number - plane * params.piece.w;
    let at = 2u * (plane / params.piece.y * params.piece.w + own);
    let stored = schedule_quad(at);
    let index = vec4u(stored.x, params.piece.x + plane % params.piece.y, params.piece.z + own, 0u);
    return List(index, stored.y, stored.z, vec2u(stored.w, schedule_word(4u * at + 4u)));
}

// The first of a list's heads that are bound, and the end of them.
fn heads_of(list: List) -> vec2u {
    let all = (list.index.y + vec2u(0u, 1u)) * params.list_heads;
    return clamp(all, params.bound_heads.xx, params.bound_heads.yy);
}

// Whether an earlier dispatch has summed some of a list's heads.
fn is_begun(list: List) -> bool {
    return list.index.y * params.list_heads < params.bound_heads.x;
}

fn key_map_at(item: u32, head: u32) -> KeyMap {
    return key_map_of(Row(item, head, 0u, 0u, 0u));
}

// As `max(number, 0)`, but NaN stays.
fn positive_part(numbers: vec4f) -> vec4f {
    return select(numbers, vec4f(), bitcast<vec4u>(numbers) - 0x80000000u <= vec4u(0x7f800000u));
}
