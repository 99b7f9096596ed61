// Stage 2: turns a row's products into scores, with the position term, the bias and the masks.

{% include "common/band.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/score.wgsl" %}
{% include "common/matrix.wgsl" %}
{% from "common/reduce.wgsl" import reduction %}
{{ reduction("row_peak", "Score", "higher(slope, a, b)") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = row_of_record(dispatch.first_workgroup + workgroup.x);
    let staged = staged_row(row);
    let slope = slope_of(row);
    var peak = empty_softmax().peak;
    for (var slot = thread; slot < params.keys; slot += THREADS) {
        let log_count = bitcast<f32>(schedule_word(4u * staged.pattern + slot));
        let key = Key(slot, key_position(staged, slot), max(log_count, 0.0));
        let term = position_term(row, distance_of(row, key.position));
        let is_visible = (log_count > HIDING) & is_present(row.item, slot);
        let score = score_of(row, key, scores[pair_at(row, slot)], term, is_visible);
        keep_score(row, score);
        scores[pair_at(row, slot)] = score.value;
        peak = higher(slope, score, peak);
    }
{% if scheme == "alibi" %}
    // The slope counts from the best key's distance, which keeps the scores that matter small.
    let origin = Score(0.0, row_peak(thread, slope, peak).distance);
    for (var slot = thread; slot < params.keys; slot += THREADS) {
        let score = Score(scores[pair_at(row, slot)], distance_of(row, key_position(staged, slot)));
        scores[pair_at(row, slot)] = lead(slope, score, origin);
    }
{% else %}
    let origin = Score(0.0, 0);
{% endif %}
    if thread == 0u {
        store_softmax(partial_at(0u, row.record), Softmax(origin, vec3f()));
    }
}
