// The keys that a row has to itself, such as random ones.

// The part of a row's list that the dispatch takes.
struct List {
    first_word: u32,
    end: u32,
}

fn list_of(row: Row) -> List {
    let at = params.key_lists + 2u * (row.record % params.entries);
    return List(schedule_word(at), min(schedule_word(at + 1u), params.skip + params.take));
}

struct Listed {
    key: Key,
    index: vec4u,
    is_visible: bool,
}

fn listed_key(row: Row, list: List, number: u32) -> Listed {
    let position = schedule_word(list.first_word + select(0u, number, number < list.end));
    // Keys outside the bound slots belong to another dispatch.
    let slot = position - params.first_slot;
    let key = Key(min(slot, params.slots - 1u), position, 0.0);
    let is_visible = (number < list.end) & (slot < params.slots) & is_present(row.item, key.slot);
    return Listed(key, vec4u(key_head_index(row).xy, key.slot, 0u), is_visible);
}

fn listed_score(row: Row, listed: Listed, product: f32) -> Score {
    let term = position_term(row, distance_of(row, listed.key.position));
    let score = score_of(row, listed.key, product, term, listed.is_visible);
    keep_score(row, score);
    return score;
}

fn listed_k(listed: Listed, quad: u32) -> vec4f {
    return k_quad(k_at(listed.index), quad, params.head_size);
}

fn listed_v(listed: Listed, quad: u32) -> vec4f {
    return v_quad(v_at(listed.index), quad, select(0u, params.value_size, listed.is_visible));
}
