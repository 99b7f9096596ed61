// The staged kernel's matrix: a line for each record, with products, then scores, then weights.

@group(0) @binding({{ binding.scores }}) var<storage, read_write> scores: array<f32>;

fn pair_at(row: Row, slot: u32) -> u32 {
    return row.record * params.keys + slot;
}

// As a weight, the sign tells a hidden pair from a faint or a dropped one.
const UNSEEN = 0x80000000u;

fn is_seen(row: Row, slot: u32) -> bool {
    return bitcast<u32>(scores[pair_at(row, slot)]) != UNSEEN;
}
