// A workgroup sorts numbers: a few in its own memory, and more in `selection`.

const SORTERS = {{ threads }}u;
const HELD = {{ held_numbers }}u;

var<workgroup> held: array<u32, HELD>;
var<workgroup> descents: atomic<u32>;
var<workgroup> is_sorted: bool;

// It must be the same in all threads.
struct Numbers {
    // The word of `selection` at which they lie, unless they are held.
    first: u32,
    count: u32,
}

fn number_in(numbers: Numbers, index: u32) -> u32 {
    if numbers.count <= HELD {
        return held[index];
    }
    return selection[numbers.first + index];
}

fn put_number(numbers: Numbers, index: u32, number: u32) {
    if numbers.count <= HELD {
        held[index] = number;
    } else {
        selection[numbers.first + index] = number;
    }
}

fn share_numbers(numbers: Numbers) {
    if numbers.count <= HELD {
        workgroupBarrier();
    } else {
        storageBarrier();
    }
}

// A bitonic network in which every exchange puts the lower number first, so any count will do.
fn sort(numbers: Numbers, thread: u32) {
    if thread == 0u {
        atomicStore(&descents, 0u);
    }
    storageBarrier();
    workgroupBarrier();
    for (var index = thread + 1u; index < numbers.count; index += SORTERS) {
        if number_in(numbers, index - 1u) > number_in(numbers, index) {
            atomicStore(&descents, 1u);
        }
    }
    workgroupBarrier();
    if thread == 0u {
        is_sorted = atomicLoad(&descents) == 0u;
    }
    let end = select(numbers.count, 0u, workgroupUniformLoad(&is_sorted));
    for (var half = 1u; half < end; half *= 2u) {
        for (var apart = half; apart > 0u; apart /= 2u) {
            for (var low = 2u * thread - (thread & (apart - 1u)); low < end; low = next_low(low, apart)) {
                let high = select(low + apart, low ^ (2u * half - 1u), apart == half);
                if high < end {
                    let pair = vec2u(number_in(numbers, low), number_in(numbers, high));
                    put_number(numbers, low, min(pair.x, pair.y));
                    put_number(numbers, high, max(pair.x, pair.y));
                }
            }
            share_numbers(numbers);
        }
    }
}

// Of the indices that lack the bit `apart`, the one that is `SORTERS` further.
fn next_low(low: u32, apart: u32) -> u32 {
    let pair = (low + (low & (apart - 1u))) / 2u + SORTERS;
    return 2u * pair - (pair & (apart - 1u));
}
