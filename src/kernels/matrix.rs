//! The fused kernel for f16 on cooperative matrices, forward and backward. Those run on a GPU's tensor cores.

use super::{Family, Hardware, Request, TiledKernel, Tiling};
use crate::runtime::Shader;
use crate::schedule::TileShape;

pub(super) const FAMILY: Family = Family {
    name: "matrix",
    forward: "kernels/matrix",
    backward: Some("backward/matrix"),
    configurations: || CONFIGURATIONS.map(|known| known.name).into(),
    tiles,
};

/// Queries and outputs stay in registers, which hold so many quads of each row. Twice as many spill,
/// and are taken only when the tiling asks for matrices.
const MOST_QUADS: usize = 64;

/// With fewer lines, a tile would be so empty that the portable kernel's small one does better.
const LEAST_LINES: usize = 16;

struct Configuration {
    name: &'static str,
    /// Of the square matrices.
    side: usize,
    step_keys: usize,
    /// A workgroup has a strip of rows for each of so many subgroups.
    strips: usize,
    /// With more than one square of them, each loaded key serves more, at the cost of registers.
    strip_rows: usize,
}

#[rustfmt::skip]
const CONFIGURATIONS: [Configuration; 6] = [
    Configuration { name: "side 16, 32 keys", side: 16, step_keys: 32, strips: 4, strip_rows: 16 },
    Configuration { name: "side 16, 64 keys", side: 16, step_keys: 64, strips: 4, strip_rows: 16 },
    Configuration { name: "side 16, 32 keys, tall", side: 16, step_keys: 32, strips: 2, strip_rows: 32 },
    Configuration { name: "side 8, 32 keys", side: 8, step_keys: 32, strips: 4, strip_rows: 8 },
    Configuration { name: "side 8, 64 keys", side: 8, step_keys: 64, strips: 4, strip_rows: 8 },
    Configuration { name: "side 8, 32 keys, tall", side: 8, step_keys: 32, strips: 4, strip_rows: 16 },
];

fn tiles(hardware: &Hardware, request: &Request, kernel: &Shader) -> Vec<TiledKernel> {
    let [head_quads, value_quads] = request.quads();
    let is_forced = hardware.tiling == Tiling::Matrix && request.sums.is_none();
    let most_quads = MOST_QUADS * if is_forced { 2 } else { 1 };
    let serves = request.is_half
        && request.few_rows.is_none()
        && request.most_lines >= LEAST_LINES
        && head_quads + value_quads <= most_quads;
    let tile = |&Configuration { name, side, step_keys, strips, strip_rows }| {
        let (rows, step_quads) = (strips * strip_rows, step_keys / 4);
        // Eight threads fetch each quad of a step's keys.
        let threads = threads(hardware, strips).max(8 * step_quads);
        let widest = head_quads.max(value_quads);
        let fetched = (step_keys * (widest + 2)).max(4 * widest * (step_quads + 2));
        let bytes = 8 * (fetched + rows * (step_quads + 2))
            + 16 * (rows * (step_quads + 1) + threads + 2)
            + step_keys
            + request.step_row_bytes(step_keys);
        // Only a step that scales the sums has loops.
        let iterations = 16 + 2 * widest;
        let shader =
            define(hardware, request.with_known_sizes(kernel.clone()), side, strips, threads)
                .define("head_quads", head_quads)
                .define("value_quads", value_quads);
        // Each thread scores at least a quad of keys.
        let fits = hardware.holds(threads, bytes) && threads <= rows * step_quads;
        // The backward pass holds twice as much, and has no registers for larger steps or strips.
        let suits = request.sums.is_none() || (step_keys, strip_rows) == (32, side);
        let shape = TileShape { mask_keys: 32, ..request.shape(rows, step_keys, iterations) };
        let tile = TiledKernel { name, shape, shader, writes_gradients: true };
        (serves && hardware.matrix_side == Some(side) && fits && suits).then_some(tile)
    };
    CONFIGURATIONS.iter().filter_map(tile).collect()
}

/// Defines what `product/cooperative.wgsl` needs.
pub(super) fn define(
    hardware: &Hardware,
    shader: Shader,
    side: usize,
    strips: usize,
    threads: usize,
) -> Shader {
    shader
        .define("side", side)
        .define("strips", strips)
        .define("threads", threads)
        // Metal has only the smaller side, and cannot load it from quads.
        .define("in_quads", side > 8)
        .define("casts_across_widths", hardware.runtime.capabilities().casts_across_widths)
}

/// Enough for each strip to have a subgroup of the largest size, and for each row to have a thread.
pub(super) fn threads(hardware: &Hardware, strips: usize) -> usize {
    let sizes = hardware.runtime.capabilities().subgroup_sizes.as_ref();
    (strips * sizes.map_or(0, |sizes| *sizes.end())).max(64)
}

pub(super) fn side_of(configuration: &str) -> Option<usize> {
    CONFIGURATIONS.iter().find(|known| known.name == configuration).map(|known| known.side)
}
