// Picks the token with the greatest logit, and the first of equals. One workgroup does it all.

@group(0) @binding(0) var<storage, read> logits: array<f32>;
@group(0) @binding(1) var<storage, read_write> token: u32;

const THREADS = 64u;

var<workgroup> candidates: array<u32, THREADS>;

fn better(a: u32, b: u32) -> u32 {
    return select(select(a, b, logits[b] > logits[a]), min(a, b), logits[a] == logits[b]);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    var best = 0u;
    for (var at = thread; at < arrayLength(&logits); at += THREADS) {
        best = better(best, at);
    }
    candidates[thread] = best;
    workgroupBarrier();

    if thread == 0u {
        for (var other = 1u; other < THREADS; other++) {
            best = better(best, candidates[other]);
        }
        token = best;
    }
}
