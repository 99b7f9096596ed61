// Spreads T5's table from buckets to distances, so that a kernel looks each pair up once.

{% set stores_single_terms = true %}
{% include "common/band.wgsl" %}
{% include "common/terms.wgsl" %}

// The last bucket whose first distance is at most `magnitude`. The host found those exactly.
fn search(magnitude: u32) -> u32 {
    var low = 0u;
    var high = params.buckets;
    while high - low > 1u {
        let middle = (low + high) / 2u;
        if schedule_word(4u * params.constants + middle) <= magnitude {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let head = thread_index(invocation) / table_width();
    let column = thread_index(invocation) % table_width();
    if head >= params.heads {
        return;
    }
    // A one-way table ends at distance 0.
    let distance = params.lowest + i32(column);
    let bucket = search(u32(abs(distance))) + select(0u, params.later_buckets, distance > 0);
    let term = t5_table_scalar(t5_table_at(vec4u(0u, 0u, bucket, head)));
    terms[head * params.term_stride + column] = bitcast<u32>(term);
}
