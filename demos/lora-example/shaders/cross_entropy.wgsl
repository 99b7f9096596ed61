// Writes each token's loss, and replaces its logits by their gradient. A workgroup takes one token.

@group(0) @binding(0) var<storage, read> labels: array<u32>;
@group(0) @binding(1) var<storage, read_write> logits: array<f32>;
@group(0) @binding(2) var<storage, read_write> losses: array<f32>;

override width: u32;

const THREADS = 64u;

// Each thread's greatest logit, and the sum of its weights against that.
var<workgroup> shares: array<vec2f, THREADS>;

fn joined(first: vec2f, second: vec2f) -> vec2f {
    let peak = max(first.x, second.x);
    return vec2f(peak, first.y * exp(first.x - peak) + second.y * exp(second.x - peak));
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) row: vec3u,
    @builtin(num_workgroups) tokens: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let start = row.x * width;
    var share = vec2f(logits[start], 0.0);
    for (var id = thread; id < width; id += THREADS) {
        share = joined(share, vec2f(logits[start + id], 1.0));
    }
    shares[thread] = share;
    workgroupBarrier();
    storageBarrier();

    var all = shares[0];
    for (var other = 1u; other < THREADS; other++) {
        all = joined(all, shares[other]);
    }
    for (var id = thread; id < width; id += THREADS) {
        let surprise = all.x - logits[start + id] + log(all.y);
        let is_label = id == labels[row.x];
        if is_label {
            losses[row.x] = surprise;
        }
        // The step's loss is the mean of its tokens'.
        logits[start + id] = (exp(-surprise) - f32(is_label)) / f32(tokens.x);
    }
}
