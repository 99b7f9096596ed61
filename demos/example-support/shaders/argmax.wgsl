// Picks the token with the greatest logit, and the first of equals. A workgroup takes one row.

@group(0) @binding(0) var<storage, read> logits: array<f32>;
@group(0) @binding(1) var<storage, read_write> ids: array<u32>;

override width: u32;

const THREADS = 128u;

struct Candidate {
    id: u32,
    logit: f32,
}

var<workgroup> candidates: array<Candidate, THREADS>;

fn better(a: Candidate, b: Candidate) -> Candidate {
    if b.logit > a.logit || (b.logit == a.logit && b.id < a.id) {
        return b;
    }
    return a;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) thread: u32) {
    let start = row.x * width;
    var best = Candidate(0u, logits[start]);
    for (var id = thread; id < width; id += THREADS) {
        best = better(best, Candidate(id, logits[start + id]));
    }
    candidates[thread] = best;
    workgroupBarrier();

    if thread == 0u {
        for (var other = 1u; other < THREADS; other++) {
            best = better(best, candidates[other]);
        }
        ids[row.x] = best.id;
    }
}
