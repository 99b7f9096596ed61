// Notices that the driver has ended a thread's loops early. From then on, each loop has one turn.

@group(0) @binding({{ binding.loop_watch }}) var<storage, read_write> loop_watch: array<u32>;

fn after_main() {
    var turns = 0u;
    // The length is 4, which the compiler cannot know.
    while turns < arrayLength(&loop_watch) {
        turns++;
    }
    if turns < 4u {
        // The bits of a NaN.
        loop_watch[0] = 0x7fc00000u;
    }
}
