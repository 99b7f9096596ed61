// A row's open keys: those that nothing hides, and that no other part of the pattern names.

// The quad at which each stored entry has its `OpenKeys`.
{{ param("open_keys: u32") }}

struct OpenKeys {
    start: u32,
    end: u32,
    // The quad and the number of the lattices of holes between those. Each has a stride, and the word
    // and the number of its sorted holes, which have a first and a last key.
    lattices: u32,
    lattice_count: u32,
}

fn open_keys_of(entry: u32) -> OpenKeys {
    let stored = schedule_quad(params.open_keys + entry / params.entries_a_row);
    return OpenKeys(stored.x, stored.y, stored.z, stored.w);
}

fn is_in_hole(lattice: vec4u, key: u32) -> bool {
    var low = 0u;
    var high = lattice.z - 1u;
    while low < high {
        let middle = (low + high + 1u) / 2u;
        if schedule_word(lattice.y + 2u * middle) <= key {
            low = middle;
        } else {
            high = middle - 1u;
        }
    }
    let first = schedule_word(lattice.y + 2u * low);
    return (key >= first) & (key <= schedule_word(lattice.y + 2u * low + 1u)) & ((key - first) % lattice.x == 0u);
}

fn is_open(keys: OpenKeys, key: u32) -> bool {
    var is_still_open = (key >= keys.start) & (key < keys.end);
    for (var lattice = 0u; is_still_open & (lattice < keys.lattice_count); lattice++) {
        is_still_open = !is_in_hole(schedule_quad(keys.lattices + lattice), key);
    }
    return is_still_open;
}
