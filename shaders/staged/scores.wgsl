// Stage 2: turns a row's products into scores, with the terms and the pattern.

{% include "band/rows.wgsl" %}
{% include "band/softmax.wgsl" %}
{% include "staged/pairs.wgsl" %}
{% from "staged/reduce.wgsl" import reduction %}
{{ reduction("row_peak", "Score", "higher(slope, a, b)") }}
// The word at which each entry has the quad of its pattern: for each slot, the log of the key's
// count, or a negative number.
{{ param("patterns: u32") }}
{% if "selection" in binding %}
{{ param("block_keys: u32") }}
{{ param("mark_words: u32") }}

// The number of a pair that only a list can name.
const OPEN = -1.0;

// As `staged/marks.wgsl` has left it.
@group(0) @binding({{ binding.selection }}) var<storage, read> selection: array<u32>;

fn is_selected(row: Row, position: u32) -> bool {
    let block = position / params.block_keys;
    return ((selection[row.record * params.mark_words + min(block / 32u, params.mark_words - 1u)] >> (block % 32u)) & 1u) != 0u;
}
{% endif %}

fn stored_score(row: Row, map: KeyMap, pattern: u32, slot: u32) -> Score {
    let log_count = bitcast<f32>(schedule_word(pattern + slot));
    let pair = pair_of(row, Key(slot, position_of(map, slot), max(log_count, 0.0)));
    let is_named = (log_count >= 0.0){{ " | ((log_count == OPEN) & is_selected(row, pair.key.position))" if "selection" in binding else "" }};
    let is_visible = is_named & is_present(row.item, slot);
    return hidden_unless(score_of(pair, scores[pair_at(row, slot)]), is_visible);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = row_of_record(params.first_workgroup + workgroup.x);
    let map = key_map_of(row);
    let pattern = 4u * schedule_word(params.patterns + row.record % params.entries);
    let slope = slope_of(row);
{% if slope_hooks %}
    // The slope counts from the best key's distance, which keeps the scores that matter small.
    var peak = empty_softmax().peak;
    for (var slot = thread; slot < params.keys; slot += THREADS) {
        peak = higher(slope, stored_score(row, map, pattern, slot), peak);
    }
    let origin = Score(0.0, row_peak(thread, slope, peak).distance);
{% else %}
    let origin = Score(0.0, 0);
{% endif %}
    for (var slot = thread; slot < params.keys; slot += THREADS) {
        let score = stored_score(row, map, pattern, slot);
        keep_score(row, score);
        scores[pair_at(row, slot)] = lead(slope, score, origin);
    }
    if thread == 0u {
        store_softmax(partial_at(0u, row.record), Softmax(origin, vec3f()));
    }
}
