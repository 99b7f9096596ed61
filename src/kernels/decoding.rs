//! The fused kernel for a few rows on a GPU, whose cost is that of reading the keys and values.

use super::{Family, Hardware, Request, TiledKernel, best_first};
use crate::runtime::Shader;
use crate::schedule::TileShape;

pub(super) const FAMILY: Family = Family {
    name: "decoding",
    forward: "kernels/decoding",
    backward: None,
    configurations: || CONFIGURATIONS.map(|known| known.name).into(),
    tiles,
};

/// The threads that may share a key. With at least eight, they read whole cache lines.
const LANES: [usize; 4] = [8, 16, 32, 64];

struct Configuration {
    name: &'static str,
    threads: usize,
    /// The most quads of outputs in a thread's registers. With more, fewer lanes share a key, and
    /// fewer shares are summed. Past 4, they spill where a thread has only 128 registers.
    output_quads: usize,
    wanted_tasks: usize,
}

#[rustfmt::skip]
const CONFIGURATIONS: [Configuration; 6] = [
    Configuration { name: "128 threads", threads: 128, output_quads: 8, wanted_tasks: 1024 },
    Configuration { name: "64 threads", threads: 64, output_quads: 8, wanted_tasks: 2048 },
    Configuration { name: "128 threads, long", threads: 128, output_quads: 8, wanted_tasks: 256 },
    Configuration { name: "128 threads, light", threads: 128, output_quads: 4, wanted_tasks: 512 },
    Configuration { name: "64 threads, light", threads: 64, output_quads: 4, wanted_tasks: 1024 },
    Configuration { name: "256 threads, light", threads: 256, output_quads: 4, wanted_tasks: 256 },
];

fn tiles(hardware: &Hardware, request: &Request, kernel: &Shader) -> Vec<TiledKernel> {
    // With few sizes, calls share their shaders.
    let Some(wanted_rows) = request.few_rows.map(usize::next_power_of_two) else {
        return Vec::new();
    };
    let tile = |&Configuration { name, threads, output_quads, wanted_tasks }| {
        // A thread holds its quads of four keys at once, so those stay few even where the rows are.
        let most_quads = (output_quads / wanted_rows.max(4)).max(1);
        let is_enough =
            |&lanes: &usize| request.quads().iter().all(|&quads| quads <= most_quads * lanes);
        let lanes = LANES.into_iter().find(is_enough).unwrap_or(LANES[3]);
        let [head_quads, value_quads] = request.quads().map(|quads| quads.div_ceil(lanes));
        let (rows, teams) = (wanted_rows.min(output_quads / value_quads).max(1), threads / lanes);
        let shader = request
            .with_known_sizes(kernel.clone())
            .define("threads", threads)
            .define("lanes", lanes)
            .define("head_quads", head_quads)
            .define("value_quads", value_quads)
            .define("has_subgroups", hardware.runtime.capabilities().subgroup_sizes.is_some());
        let shape = TileShape {
            wanted_tasks,
            least_steps: 4,
            ..request.shape(rows, 4 * teams, 10 + lanes.max(5 * rows))
        };
        let spills = output_quads > 4 && !hardware.has_many_registers();
        let bytes = rows * 16 * (threads + 6 * teams + head_quads * lanes) + 48;
        let tile = TiledKernel { name, shape, shader, writes_gradients: false };
        hardware.holds(threads, bytes).then_some((spills, tile))
    };
    best_first(CONFIGURATIONS.iter().filter_map(tile))
}
