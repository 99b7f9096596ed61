//! The fused kernel for software drivers, where a workgroup is the eight lanes of a SIMD register.

use super::{FEW_ROWS, Family, Hardware, Request, TiledKernel, fitting};
use crate::runtime::{MOST_ADDITIONS, Shader};
use crate::schedule::TileShape;

pub(super) const FAMILY: Family = Family {
    name: "software",
    forward: "kernels/software",
    backward: Some("backward/software"),
    configurations: || CONFIGURATIONS.map(|known| known.name).into(),
    tiles,
};

pub(super) const LANES: usize = 8;
/// The compile time grows steeply with a thread's variables. This many quads is still quick.
const MOST_QUADS: usize = 512;
/// For larger heads, the portable backward kernel compiles much sooner.
const MOST_BACKWARD_QUADS: usize = 128;

struct Configuration {
    name: &'static str,
    /// The lanes that divide one task's rows. The others have tasks of their own.
    row_threads: usize,
    step_keys: usize,
    /// The most quads of a key and a value, unless the lanes share their loads.
    most_unshared_quads: usize,
}

const CONFIGURATIONS: [Configuration; 3] = [
    Configuration { name: "4 keys", row_threads: LANES, step_keys: 4, most_unshared_quads: 64 },
    Configuration {
        name: "1 key",
        row_threads: LANES,
        step_keys: 1,
        most_unshared_quads: usize::MAX,
    },
    Configuration {
        name: "few rows",
        row_threads: 1,
        step_keys: 1,
        most_unshared_quads: usize::MAX,
    },
];

fn tiles(hardware: &Hardware, request: &Request, kernel: &Shader) -> Vec<TiledKernel> {
    let [head_quads, value_quads] = request.quads();
    let quads = head_quads + value_quads;
    let tile = |&Configuration { name, row_threads, step_keys, most_unshared_quads }| {
        let shares_loads = hardware.shuffles_in_eights && row_threads > 1;
        let (held_quads, suits) = match request.sums {
            None => (quads, request.few_rows.is_some() == (row_threads == 1)),
            Some(_) => {
                let held = quads + request.summed_quads().iter().sum::<usize>();
                (2 * held - quads, row_threads > 1 && quads <= MOST_BACKWARD_QUADS)
            }
        };
        let serves = suits && (shares_loads || quads <= most_unshared_quads);
        let thread_rows = request
            .thread_lines(row_threads, FEW_ROWS)
            .min(fitting(MOST_QUADS, held_quads, FEW_ROWS));
        let thread_rows = thread_rows.next_power_of_two();
        let (rows, workgroup_tasks) = (row_threads * thread_rows, LANES / row_threads);
        // Adding them in the tile saves a dispatch of slow loads, but takes long to compile.
        let takes_lists = row_threads > 1 && quads <= 32 && !request.has_watched_loops;
        let shape = request.shape(rows, step_keys, 3 + 2 * thread_rows);
        // The backward kernel adds its pairs one by one to the same sums.
        let most_pairs = if request.sums.is_some() { 2 * MOST_ADDITIONS } else { usize::MAX };
        let shape = TileShape {
            most_steps: shape.most_steps.min(most_pairs / step_keys),
            workgroup_tasks,
            wanted_tasks: 16 * workgroup_tasks,
            least_steps: 8 * rows.max(4) / step_keys,
            longest_list: if takes_lists { 64 } else { 0 },
            ..shape
        };
        let shader = kernel
            .clone()
            .define("row_threads", row_threads)
            .define("thread_rows", thread_rows)
            .define("head_quads", head_quads)
            .define("value_quads", value_quads)
            .define("shares_loads", shares_loads);
        // Stores take long to compile here, and dispatches cost little.
        let tile = TiledKernel { name, shape, shader, writes_gradients: false };
        (hardware.is_software() && serves).then_some(tile)
    };
    CONFIGURATIONS.iter().filter_map(tile).collect()
}
