// The keys that a row has to itself, such as random ones.

// The word at which each entry has the first word and the length of its list.
{{ param("key_lists: u32") }}
// The part of each list that the dispatch takes.
{{ param("first_listed: u32") }}
{{ param("end_listed: u32") }}

struct List {
    first_word: u32,
    end: u32,
}

fn list_of(row: Row) -> List {
    let at = params.key_lists + 2u * (row.record % params.entries);
    return List(schedule_word(at), min(schedule_word(at + 1u), params.end_listed));
}

struct Listed {
    key: Key,
    // It is present only if the row sees it in this dispatch.
    source: Source,
}

fn listed_key(map: KeyMap, list: List, number: u32) -> Listed {
    let position = schedule_word(list.first_word + select(0u, number, number < list.end));
    let slot = nearest_bound(slot_of(map, position));
    // Keys outside the bound slots belong to another dispatch.
    let is_visible = (number < list.end) & (slot == slot_of(map, position)) & is_present(map.item, slot);
    return Listed(Key(slot, position, 0.0), source_of(map, slot, is_visible));
}

fn listed_score(row: Row, listed: Listed, product: f32) -> Score {
    let score = hidden_unless(score_of(pair_of(row, listed.key), product), listed.source.is_present);
    keep_score(row, score);
    return score;
}

// A hidden value reads as zeros, since a weight of 0 would not hide its NaN.
fn listed_value(listed: Listed, score: Score, quad: u32) -> vec4f {
    var source = listed.source;
    source.is_present = !is_hidden(score.value);
    return value_quad(source, quad);
}
