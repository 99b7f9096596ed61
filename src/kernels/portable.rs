//! The fused kernel for many rows on any GPU, forward and backward. It needs no feature.

use super::{Family, Hardware, Request, TiledKernel, best_first, fitting};
use crate::runtime::Shader;

pub(super) const FAMILY: Family = Family {
    name: "portable",
    forward: "kernels/portable",
    backward: Some("backward/portable"),
    configurations: || CONFIGURATIONS.map(|known| known.name).into(),
    tiles,
};

/// The threads that divide a tile's rows.
const ROW_THREADS: usize = 8;

struct Configuration {
    name: &'static str,
    /// The threads that divide a step's keys, four to each, and then the values' columns.
    key_threads: usize,
    /// The most rows of one thread. With more, a multiply-add needs less workgroup memory.
    thread_rows: usize,
    /// The most quads of outputs in a thread's registers. Wide values leave it fewer rows.
    output_quads: usize,
    /// Whether it spills where a thread has only 128 registers. The others halve their outputs to
    /// make room for hooks.
    is_heavy: bool,
    /// Whether its products have no loop. That saves their clamps and, on Apple's chips, their spills.
    /// A heavy tile then takes some compilers long.
    unrolls: bool,
}

#[rustfmt::skip]
const CONFIGURATIONS: [Configuration; 6] = [
    Configuration { name: "64 by 64", key_threads: 16, thread_rows: 8, output_quads: 16, is_heavy: true, unrolls: false },
    Configuration { name: "64 by 64, unrolled", key_threads: 16, thread_rows: 8, output_quads: 16, is_heavy: true, unrolls: true },
    Configuration { name: "64 by 32", key_threads: 8, thread_rows: 8, output_quads: 16, is_heavy: true, unrolls: false },
    Configuration { name: "32 by 64", key_threads: 16, thread_rows: 4, output_quads: 8, is_heavy: true, unrolls: false },
    Configuration { name: "32 by 64, light", key_threads: 16, thread_rows: 4, output_quads: 4, is_heavy: false, unrolls: true },
    Configuration { name: "32 by 32, light", key_threads: 8, thread_rows: 4, output_quads: 4, is_heavy: false, unrolls: true },
];

fn tiles(hardware: &Hardware, request: &Request, kernel: &Shader) -> Vec<TiledKernel> {
    let [head_quads, value_quads] = request.quads();
    let tile = |configuration: &Configuration| {
        let Configuration { name, key_threads, thread_rows, output_quads, is_heavy, unrolls } =
            *configuration;
        let [head_slices, value_slices] =
            request.summed_quads().map(|quads| quads.div_ceil(key_threads));
        let slices = head_slices + value_slices;
        let output_quads =
            if request.has_hooks && !is_heavy { output_quads / 2 } else { output_quads };
        let thread_rows = request.thread_lines(ROW_THREADS, thread_rows);
        let thread_rows = fitting(output_quads, slices.max(1), thread_rows).max(key_threads / 8);
        let (rows, step_keys) = (ROW_THREADS * thread_rows, 4 * key_threads);
        // The backward pass multiplies values with gradients too.
        let multiplied =
            head_quads.div_ceil(8) + request.sums.map_or(0, |_| value_quads.div_ceil(8));
        let iterations = 2 + 9 * (multiplied + slices * step_keys / 32) + key_threads;
        let shader = request
            .with_known_sizes(kernel.clone())
            .define("unrolls", unrolls && request.few_rows.is_none() && slices <= 4)
            .define("key_threads", key_threads)
            .define("thread_rows", thread_rows)
            .define("head_slices", head_slices)
            .define("value_slices", value_slices);
        // Narrow values leave half of 16 threads idle, and wide ones make the shader of 8 long.
        let suits_values = if key_threads > 8 { value_quads > 8 } else { slices <= 4 };
        let is_half_idle = rows > ROW_THREADS && rows >= 2 * request.most_lines;
        let drawbacks = [is_heavy && !hardware.has_many_registers(), !suits_values, is_half_idle];
        let bytes = 16 * (rows + 32) * (key_threads + 1) + 4 * key_threads + 48;
        let bytes = bytes + request.step_row_bytes(step_keys);
        let shape = request.shape(rows, step_keys, iterations);
        let tile = TiledKernel { name, shape, shader, writes_gradients: true };
        hardware.holds(ROW_THREADS * key_threads, bytes).then_some((drawbacks, tile))
    };
    best_first(CONFIGURATIONS.iter().filter_map(tile))
}
