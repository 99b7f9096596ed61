// T5: `score += t5_table[bucket(d), h]`.

fn t5_table(row: Row) -> u32 {
    return row.head - params.first_head;
}

fn t5_score(pair: Pair, score: f32) -> f32 {
    return score + pair.looked_up;
}
{% if pass == "spread" %}

// The first distance of each bucket of one direction. The host found those exactly.
{{ param("edges: u32") }}
{{ param("buckets: u32") }}
// The first bucket for later keys, or 0 if the table is one-way.
{{ param("later_buckets: u32") }}

// The last bucket whose first distance is at most `magnitude`.
fn search(magnitude: u32) -> u32 {
    var low = 0u;
    var high = params.buckets;
    while high - low > 1u {
        let middle = (low + high) / 2u;
        if schedule_word(params.edges + middle) <= magnitude {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

// Spreads the table from buckets to distances.
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let table = thread_index(invocation) / table_width();
    if table >= params.heads {
        return;
    }
    // A one-way table ends at distance 0.
    let distance = params.lowest + i32(thread_index(invocation) % table_width());
    let bucket = search(u32(abs(distance))) + select(0u, params.later_buckets, distance > 0);
    let term = learned_scalar(learned_at(vec4u(0u, 0u, bucket, params.first_head + table)));
    tables[params.distance_tables + distance_cell(table, distance)] = bitcast<u32>(term);
}
{% endif %}
