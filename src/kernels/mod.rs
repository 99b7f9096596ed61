//! The kernels, and the choice among them. They call the terms' hooks, and name no term.
//!
//! Each fused kernel is a module with a [`Family`]: what it needs of a device, which calls it
//! serves, and a table of its configurations.

mod backward;
mod choice;
mod decoding;
mod form;
mod fused;
mod hardware;
mod linear;
mod matrix;
mod portable;
mod product;
mod results;
mod selection;
mod skipping;
mod software;
mod staged;

pub(crate) use choice::{Pin, Workload, candidates, choose};
pub(crate) use form::Form;
pub(crate) use hardware::Hardware;
pub use hardware::{Kernel, Tiling};
pub(crate) use linear::{LaterRows, LinearKernels, gradient_product};
pub(crate) use product::MOST_INNER;
pub(crate) use skipping::lay_out as lay_out_skipping;
pub(crate) use staged::check as check_staged;

use crate::runtime::{LOOP_BUDGET, MOST_ADDITIONS, Shader};
use crate::schedule::TileShape;

/// The most rows on a key head that count as few, as in decoding.
const FEW_ROWS: usize = 8;
/// The rows, or the keys, of the largest tile.
const MOST_LINES: usize = 64;
/// With fewer, storing and merging a task's part would be much of its cost.
const LEAST_KEYS_A_TASK: usize = 256;
/// Bounds the run time of one workgroup, which no slicing can cut.
const MOST_KEYS_A_TASK: usize = 16_384;
/// Of one thread, if the hooks have loops that the driver may cut. The backward pass calls up to
/// three, so each gets about 400 turns of the budget.
const MOST_WATCHED_PAIRS: usize = 48;

/// A fused kernel.
struct Family {
    name: &'static str,
    /// The templates of its kernels. A family with no backward one leaves that pass to the next.
    forward: &'static str,
    backward: Option<&'static str>,
    /// The names in its table.
    configurations: fn() -> Vec<&'static str>,
    /// Its configurations that the device can run and that serve the request, best first.
    tiles: fn(&Hardware, &Request, &Shader) -> Vec<TiledKernel>,
}

/// What a tile is wanted for.
#[derive(Clone, Copy, Debug)]
struct Request {
    head_size: usize,
    value_size: usize,
    /// The rows on each key head, if they are few.
    few_rows: Option<usize>,
    /// The most rows that walk the same keys, or keys the same rows. A larger tile would be partly idle.
    most_lines: usize,
    /// Whether the inputs are f16, and weights may be rounded to f16 too.
    is_half: bool,
    /// Whether terms add to the kernel, which takes registers.
    has_hooks: bool,
    /// Whether their hooks have loops that the driver may cut.
    has_watched_loops: bool,
    /// What is summed, if the tile is for the backward pass.
    sums: Option<Sums>,
}

/// The gradients that a backward kernel sums, for each of its rows or each of its keys.
#[derive(Clone, Copy, Debug)]
struct Sums {
    by_keys: bool,
    /// Those of queries or keys.
    heads: bool,
    values: bool,
}

/// A fused kernel in one configuration, for one request.
#[derive(Clone, Debug)]
struct TiledKernel {
    /// That of the configuration. Profiles store it, so it never changes.
    name: &'static str,
    shape: TileShape,
    /// With the configuration's variables, and nothing bound yet.
    shader: Shader,
    /// Whether a backward kernel can write the gradients itself.
    writes_gradients: bool,
}

impl Request {
    /// The quads of a key and of a value, rounded up to one of few sizes, so that shaders are shared.
    fn quads(&self) -> [usize; 2] {
        [self.head_size, self.value_size]
            .map(|size| size.next_multiple_of(if size <= 128 { 16 } else { 64 }) / 4)
    }

    /// Compiles in the sizes of usual heads, which need no rounding. Their bounds then fall away.
    fn with_known_sizes(&self, shader: Shader) -> Shader {
        let sizes = [self.head_size, self.value_size];
        let are_usual = sizes == self.quads().map(|quads| 4 * quads) && self.head_size >= 32;
        let [head_size, value_size] = if are_usual { sizes } else { [0; 2] };
        shader.define("known_head_size", head_size).define("known_value_size", value_size)
    }

    /// The lines of each of so many threads that divide a tile, up to `most`.
    fn thread_lines(&self, threads: usize, most: usize) -> usize {
        self.few_rows.unwrap_or(most).min(self.most_lines.div_ceil(threads).next_power_of_two())
    }

    /// Of the rounded quads, those that are summed.
    fn summed_quads(&self) -> [usize; 2] {
        let ([head_quads, value_quads], sums) = (self.quads(), self.sums);
        let [heads, values] = sums.map_or([false, true], |sums| [sums.heads, sums.values]);
        [usize::from(heads) * head_quads, usize::from(values) * value_quads]
    }

    /// The workgroup memory in which a tile of keys has the rows of a step.
    fn step_row_bytes(&self, step_keys: usize) -> usize {
        if self.sums.is_some_and(|sums| sums.by_keys) { 48 * step_keys } else { 0 }
    }

    /// A shape for one task a workgroup, on a kernel whose loops take `iterations` for each step.
    fn shape(&self, rows: usize, step_keys: usize, iterations: usize) -> TileShape {
        // Passing hidden keys can take an iteration for each.
        let most_steps = (LOOP_BUDGET / (iterations + step_keys)).min(MOST_KEYS_A_TASK / step_keys);
        let most_pairs = if self.has_watched_loops { MOST_WATCHED_PAIRS } else { usize::MAX };
        // A thread scores up to 32 pairs a step.
        let most_steps =
            most_steps.min(most_pairs / (rows * step_keys).min(32)).min(MOST_ADDITIONS);
        let turns = if self.sums.is_some() { 2 } else { 1 };
        let list_steps = LOOP_BUDGET / (turns * ((self.head_size + self.value_size) / 4 + 5));
        TileShape {
            rows,
            step_keys,
            mask_keys: step_keys.min(4),
            most_rows: self.few_rows.map_or(usize::MAX, |_| (2 * rows).min(FEW_ROWS)),
            workgroup_tasks: 1,
            wanted_tasks: 1024,
            least_steps: LEAST_KEYS_A_TASK.div_ceil(step_keys),
            most_steps,
            longest_list: 0,
            list_piece: list_steps.min(most_pairs).min(MOST_ADDITIONS),
        }
    }
}

/// The largest power of two, from 1 to `most`, of things of size `each` that fit `room`.
fn fitting(room: usize, each: usize, most: usize) -> usize {
    1 << (room / each).clamp(1, most).ilog2()
}

/// Orders tiles by their drawbacks on this device and request, and otherwise as their table does.
fn best_first<D: Ord + Copy>(tiles: impl Iterator<Item = (D, TiledKernel)>) -> Vec<TiledKernel> {
    let mut tiles: Vec<_> = tiles.collect();
    tiles.sort_by_key(|&(drawbacks, _)| drawbacks);
    tiles.into_iter().map(|(_, tile)| tile).collect()
}
