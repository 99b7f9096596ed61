// Stage 2: turns a row's products into scores, with the terms and the pattern.

{% include "band/rows.wgsl" %}
{% include "band/softmax.wgsl" %}
{% include "staged/pairs.wgsl" %}
{% from "staged/reduce.wgsl" import reduction %}
{{ reduction("row_peak", "Score", "higher(slope, a, b)") }}
// The word at which each entry has the quad of its pattern: for each slot, the log of the key's
// count, or a negative number.
{{ param("patterns: u32") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = row_of_record(params.first_workgroup + workgroup.x);
    let map = key_map_of(row);
    let pattern = 4u * schedule_word(params.patterns + row.record % params.entries);
    let slope = slope_of(row);
    var peak = empty_softmax().peak;
    for (var slot = thread; slot < params.keys; slot += THREADS) {
        let log_count = bitcast<f32>(schedule_word(pattern + slot));
        let pair = pair_of(row, Key(slot, position_of(map, slot), max(log_count, 0.0)));
        let is_visible = (log_count >= 0.0) & is_present(row.item, slot);
        let score = hidden_unless(score_of(pair, scores[pair_at(row, slot)]), is_visible);
        keep_score(row, score);
        scores[pair_at(row, slot)] = score.value;
        peak = higher(slope, score, peak);
    }
{% if slope_hooks %}
    // The slope counts from the best key's distance, which keeps the scores that matter small.
    let origin = Score(0.0, row_peak(thread, slope, peak).distance);
    for (var slot = thread; slot < params.keys; slot += THREADS) {
        let score = Score(scores[pair_at(row, slot)], distance_of(row, position_of(map, slot)));
        scores[pair_at(row, slot)] = lead(slope, score, origin);
    }
{% else %}
    let origin = Score(0.0, 0);
{% endif %}
    if thread == 0u {
        store_softmax(partial_at(0u, row.record), Softmax(origin, vec3f()));
    }
}
