// Stage 3: the softmax of a row, in which hidden keys get weight 0 and a row may have no key at all.
// The division by the sum is left to the shaders that write outputs.

{% include "common/band.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/matrix.wgsl" %}
{% from "common/reduce.wgsl" import reduction %}
{{ reduction("row_max", "f32", "max(a, b)") }}
{{ reduction("row_sums", "vec3f", "a + b") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = row_of_record(dispatch.first_workgroup + workgroup.x);
    let staged = staged_row(row);
    var peak = NO_PEAK;
    for (var slot = thread; slot < params.keys; slot += THREADS) {
        peak = max(peak, scores[pair_at(row, slot)]);
    }
    peak = row_max(thread, 0.0, peak);

    var sums = vec3f();
    for (var slot = thread; slot < params.keys; slot += THREADS) {
        let score = scores[pair_at(row, slot)];
        let weight = select(exp(score - peak), 0.0, score < NO_PEAK);
        scores[pair_at(row, slot)] = weight;
        sums += sums_of(weight, Score(score, bitcast<i32>(key_position(staged, slot) - row.position)));
    }
    sums = row_sums(thread, 0.0, sums);

    if thread == 0u {
        let partial = partial_at(0u, row.record);
        store_softmax(partial, Softmax(Score(peak, load_softmax(partial).peak.distance), sums));
    }
}
