// The staged kernel's matrix: a line for each record, with products, then scores, then weights.

@group(0) @binding({{ binding.scores }}) var<storage, read_write> scores: array<f32>;

fn pair_at(row: Row, slot: u32) -> u32 {
    return row.record * params.keys + slot;
}

struct StagedRow {
    // The quad of the pattern's term for each slot.
    pattern: u32,
    shift: u32,
    // The slots from here on hold a ring's previous lap.
    older_from: u32,
}

fn staged_row(row: Row) -> StagedRow {
    let stored = schedule_quad(params.table + row.record % params.entries);
    return StagedRow(stored.x, stored.y, stored.z);
}

fn key_position(staged: StagedRow, slot: u32) -> u32 {
    return slot + staged.shift - select(0u, params.keys, slot >= staged.older_from);
}
