// T5: `score += t5_table[bucket(d), h]`.

fn t5_table(row: Row, distance: i32) -> f32 {
    return table_number(params.distance_tables + distance_cell(row.head - params.first_head, distance));
}

fn t5_score(pair: Pair, score: f32) -> f32 {
    return score + pair.looked_up;
}

fn t5_keep_gradients(row: Row, key: Key, gradients: Gradients) {
    keep_by_distance(params.gradient_tables, row, key, gradients.score);
}

fn t5_tally_gradients(gradients: Gradients) -> vec2f {
    return vec2f(gradients.score, 0.0);
}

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

{% if pass == "spread" %}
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
{% elif pass == "gather" %}
// The heads of `totals`, and the distances that the dispatch takes.
{{ param("table_heads: u32") }}
{{ param("first_distance: i32") }}
{{ param("last_distance: i32") }}

// Adds the gradients of each bucket's distances to that of the table.
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let bucket = thread_index(invocation) / params.table_heads;
    let head = params.first_head + thread_index(invocation) % params.table_heads;
    if bucket >= params.buckets + params.later_buckets {
        return;
    }
    let own = bucket % params.buckets;
    let least = i32(min(schedule_word(params.edges + own), 0x7fffffffu));
    let next = i32(min(schedule_word(params.edges + min(own + 1u, params.buckets - 1u)), 0x7fffffffu));
    let greatest = select(next - 1, 0x7fffffff, own + 1u == params.buckets);
    let span = select(vec2(-greatest, -least), vec2(max(least, 1), greatest), bucket >= params.buckets);
    var sum = 0.0;
    for (var distance = max(span.x, params.first_distance); distance <= min(span.y, params.last_distance); distance++) {
        sum += totals_scalar(totals_at(vec4u(0u, head, 0u, u32(distance - params.lowest))));
    }
    learned[learned_at(vec4u(0u, 0u, bucket, head))] += sum;
}
{% endif %}
