// Stage 3: the softmax of a row, in which hidden keys get weight 0 and a row may have no key at all.
// The division by the sum is left to the shaders that write outputs.

{% include "band/rows.wgsl" %}
{% include "band/softmax.wgsl" %}
{% include "staged/pairs.wgsl" %}
{% from "staged/reduce.wgsl" import reduction %}
{{ reduction("row_max", "f32", "max(a, b)") }}
{{ reduction("row_sums", "vec3f", "a + b") }}

const BATCH = 128u * THREADS;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = row_of_record(params.first_workgroup + workgroup.x);
    let map = key_map_of(row);
    var peak = NO_PEAK;
    for (var slot = thread; slot < params.keys; slot += THREADS) {
        peak = max(peak, scores[pair_at(row, slot)]);
    }
    peak = row_max(thread, 0.0, peak);

    // Batches are summed apart. Added one by one, faint weights would vanish from a long sum.
    var sums = vec3f();
    for (var first = thread; first < params.keys; first += BATCH) {
        var recent = vec3f();
        for (var slot = first; slot < min(first + BATCH, params.keys); slot += THREADS) {
            let score = scores[pair_at(row, slot)];
            let weight = select(exp(score - peak), 0.0, score < NO_PEAK);
            let stored = bitcast<u32>(value_weight(row, position_of(map, slot), weight));
            scores[pair_at(row, slot)] = bitcast<f32>(stored | select(0u, UNSEEN, score < NO_PEAK));
            recent += sums_of(row, position_of(map, slot), weight);
        }
        sums += recent;
    }
    sums = row_sums(thread, 0.0, sums);

    if thread == 0u {
        let partial = partial_at(0u, row.record);
        store_softmax(partial, Softmax(Score(peak, load_softmax(partial).peak.distance), sums));
    }
}
