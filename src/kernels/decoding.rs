//! The fused kernel for a few rows on a GPU, whose cost is that of reading the keys and values.

use super::{Family, Hardware, Request, Tile};
use crate::runtime::Shader;
use crate::schedule::TileShape;

pub(super) const FAMILY: Family = Family { name: "decoding", tiles };

/// The threads that share a key. With at least eight, they read whole cache lines.
const LANES: std::ops::RangeInclusive<usize> = 8..=64;

struct Configuration {
    name: &'static str,
    threads: usize,
    /// The most quads of queries and outputs in a thread's registers. Fewer take more lanes a key.
    row_quads: usize,
    wanted_tasks: usize,
}

const CONFIGURATIONS: [Configuration; 6] = [
    Configuration { name: "128 threads", threads: 128, row_quads: 16, wanted_tasks: 1024 },
    Configuration { name: "64 threads", threads: 64, row_quads: 16, wanted_tasks: 2048 },
    Configuration { name: "128 threads, long", threads: 128, row_quads: 16, wanted_tasks: 256 },
    Configuration { name: "128 threads, light", threads: 128, row_quads: 8, wanted_tasks: 512 },
    Configuration { name: "64 threads, light", threads: 64, row_quads: 8, wanted_tasks: 1024 },
    Configuration { name: "256 threads, light", threads: 256, row_quads: 8, wanted_tasks: 256 },
];

fn tiles(hardware: &Hardware, request: &Request) -> Vec<Tile> {
    let Some(wanted_rows) = request.few_rows else { return Vec::new() };
    let tile = |&Configuration { name, threads, row_quads, wanted_tasks }| {
        let lane_quads = |lanes| request.quads().map(|quads| quads.div_ceil(lanes));
        let of_a_row = |lanes| lane_quads(lanes).iter().sum::<usize>();
        // A thread holds four keys at once, so a row's quads stay few even where the rows are.
        let is_enough = |&lanes: &usize| of_a_row(lanes) <= (row_quads / wanted_rows.max(4)).max(2);
        let lanes =
            LANES.filter(|lanes| lanes.is_power_of_two()).find(is_enough).unwrap_or(*LANES.end());
        let rows = wanted_rows.min(row_quads / of_a_row(lanes)).max(1);
        let ([head_quads, value_quads], teams) = (lane_quads(lanes), threads / lanes);
        let shader = Shader::new("kernels/decoding")
            .define("threads", threads)
            .define("lanes", lanes)
            .define("head_quads", head_quads)
            .define("value_quads", value_quads)
            .define("has_subgroups", hardware.runtime.capabilities().subgroup_sizes.is_some());
        let shape = TileShape {
            wanted_tasks,
            least_steps: 4,
            ..request.shape(rows, 4 * teams, 10 + lanes)
        };
        let is_unsuited = row_quads > 8 && !hardware.has_many_registers();
        hardware
            .holds(threads, rows * (16 * threads + 32 * teams) + 32)
            .then_some((is_unsuited, Tile { name, shape, shader }))
    };
    let mut tiles: Vec<_> = CONFIGURATIONS.iter().filter_map(tile).collect();
    tiles.sort_by_key(|&(is_unsuited, _)| is_unsuited);
    tiles.into_iter().map(|(_, tile)| tile).collect()
}
