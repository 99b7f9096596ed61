// Fills a list with the blocks that have the best scores. A workgroup takes one list.
//
// Scores become integers of the same order, their *ranks*. The rank of the last block that gets a place
// is found a byte at a time. All blocks above it are then listed, and the first of those that tie with it.

{% include "select/lists.wgsl" %}
{{ param("list_length: u32") }}

const RANKERS = {{ threads }}u;
const NEVER = 0u;
const NO_BLOCK = 0xffffffffu;

// Of the ranks that are still in question, by their next byte, and then by that byte's high half.
var<workgroup> counts: array<atomic<u32>, 272>;
// Of each thread's share of the blocks: those above the last place, and those that tie with it.
var<workgroup> shares: array<vec2u, RANKERS>;

fn rank_of(list: List, block: u32) -> u32 {
    let score = scores_scalar(scores_at(vec4u(list.index.xyz, block)));
    let bits = select(bitcast<u32>(score), 0u, is_zero(score));
    var rank = select(bits | 0x80000000u, ~bits, bits >= 0x80000000u);
    rank = select(rank, NEVER, is_hiding(score));
    rank = select(rank, 0xfffffffeu, (bits & 0x7fffffffu) > 0x7f800000u);
    return {{ "select(rank, 0xffffffffu, block >= list.first_own)" if puts_own_blocks_first else "rank" }};
}

// The last place so far, and how many blocks that agree with it are still wanted.
struct Place {
    rank: u32,
    wanted: u32,
}

// Adds the highest of 16 digits at which the counts come to those that are wanted, or else 0.
fn with_digit(place: Place, first_count: u32, shift: u32) -> Place {
    var wanted = place.wanted;
    var digit = 15u;
    for (; digit > 0u; digit--) {
        let count = atomicLoad(&counts[first_count + digit]);
        if count >= wanted { break; }
        wanted -= count;
    }
    return Place(place.rank | (digit << shift), wanted);
}

fn last_place(list: List, thread: u32) -> Place {
    var place = Place(NEVER, params.list_length);
    for (var bytes = select(0u, 4u, list.blocks > params.list_length); bytes > 0u; bytes--) {
        let shift = 8u * (bytes - 1u);
        for (var index = thread; index < 272u; index += RANKERS) {
            atomicStore(&counts[index], 0u);
        }
        workgroupBarrier();
        for (var block = thread; block < list.blocks; block += RANKERS) {
            let byte = (rank_of(list, block) ^ place.rank) >> shift;
            if byte < 256u {
                atomicAdd(&counts[byte], 1u);
                atomicAdd(&counts[256u + byte / 16u], 1u);
            }
        }
        workgroupBarrier();
        place = with_digit(place, 256u, shift + 4u);
        place = with_digit(place, (place.rank >> shift) & 0xf0u, shift);
        workgroupBarrier();
    }
    return Place(place.rank, select(place.wanted, 0u, place.rank == NEVER));
}

fn put(list: List, index: u32, block: u32) {
    atomicStore(&selected[selected_at(vec4u(list.index.xyz, index))], block);
}

@compute @workgroup_size(RANKERS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let list = list_of(params.first_workgroup + workgroup.x);
    let last = last_place(list, thread);
    let own = min(vec2u(thread, thread + 1u) * ((list.blocks + RANKERS - 1u) / RANKERS), vec2u(list.blocks));
    var share = vec2u();
    for (var block = own.x; block < own.y; block++) {
        let rank = rank_of(list, block);
        share += vec2u(vec2(rank > last.rank, rank == last.rank));
    }
    shares[thread] = share;
    workgroupBarrier();

    var before = vec2u();
    var total = vec2u();
    for (var other = 0u; other < RANKERS; other++) {
        before = select(before, total, other == thread);
        total += shares[other];
    }
    for (var block = own.x; block < own.y; block++) {
        let rank = rank_of(list, block);
        if (rank > last.rank) | ((rank == last.rank) & (before.y < last.wanted)) {
            put(list, before.x + min(before.y, last.wanted), block);
        }
        before += vec2u(vec2(rank > last.rank, rank == last.rank));
    }
    for (var index = total.x + min(total.y, last.wanted) + thread; index < params.list_length; index += RANKERS) {
        put(list, index, NO_BLOCK);
    }
}
