//! The fused kernel for f16 on cooperative matrices, which run on a GPU's tensor cores.

use super::{Family, Hardware, Request, TiledKernel, Tiling};
use crate::runtime::Shader;

pub(super) const FAMILY: Family = Family {
    name: "matrix",
    forward: "kernels/matrix",
    backward: None,
    configurations: || CONFIGURATIONS.map(|known| known.name).into(),
    tiles,
};

/// A workgroup has a strip of rows for each of so many subgroups.
const STRIPS: usize = 4;
/// Queries and outputs stay in registers, which hold so many quads of each row. Twice as many spill,
/// and are taken only when the tiling asks for matrices.
const MOST_QUADS: usize = 64;

struct Configuration {
    name: &'static str,
    /// Of the square matrices.
    side: usize,
    step_keys: usize,
}

const CONFIGURATIONS: [Configuration; 4] = [
    Configuration { name: "side 16, 32 keys", side: 16, step_keys: 32 },
    Configuration { name: "side 16, 64 keys", side: 16, step_keys: 64 },
    Configuration { name: "side 8, 32 keys", side: 8, step_keys: 32 },
    Configuration { name: "side 8, 64 keys", side: 8, step_keys: 64 },
];

fn tiles(hardware: &Hardware, request: &Request, kernel: &Shader) -> Vec<TiledKernel> {
    let [head_quads, value_quads] = request.quads();
    let most_quads = MOST_QUADS * if hardware.tiling == Tiling::Matrix { 2 } else { 1 };
    let serves =
        request.is_half && request.few_rows.is_none() && head_quads + value_quads <= most_quads;
    let tile = |&Configuration { name, side, step_keys }| {
        let (rows, threads, step_quads) = (STRIPS * side, threads(hardware), step_keys / 4);
        let fetched = (step_keys * (head_quads + 2)).max(4 * value_quads * (step_quads + 2));
        let bytes = 8 * (fetched + rows * (step_quads + 2))
            + 16 * (rows * (step_quads + 1) + threads + 2)
            + step_keys;
        let iterations = 12
            + (step_keys * head_quads + 6 * step_quads * value_quads) / threads
            + 2 * value_quads;
        let shader = define(hardware, kernel.clone(), side)
            .define("head_quads", head_quads)
            .define("value_quads", value_quads);
        // Each thread scores at least a quad of keys.
        let fits = hardware.holds(threads, bytes) && threads <= rows * step_quads;
        (serves && hardware.matrix_side == Some(side) && fits).then(|| TiledKernel {
            name,
            shape: request.shape(rows, step_keys, iterations),
            shader,
        })
    };
    CONFIGURATIONS.iter().filter_map(tile).collect()
}

/// Defines what `product/cooperative.wgsl` needs.
pub(super) fn define(hardware: &Hardware, shader: Shader, side: usize) -> Shader {
    // Metal has only the smaller side, and cannot load it from quads.
    shader.define("side", side).define("threads", threads(hardware)).define("in_quads", side > 8)
}

/// Enough for each strip to have a subgroup of the largest size, and for each row to have a thread.
pub(super) fn threads(hardware: &Hardware) -> usize {
    let sizes = hardware.runtime.capabilities().subgroup_sizes.as_ref();
    (STRIPS * sizes.map_or(0, |sizes| *sizes.end())).max(64)
}

pub(super) fn side_of(configuration: &str) -> Option<usize> {
    CONFIGURATIONS.iter().find(|known| known.name == configuration).map(|known| known.side)
}
