//! The tile sizes of each kernel, for GPUs and for software drivers.

/// The loop iterations that a thread may spend. Mesa 22 ends loops silently after 65,535 in all.
pub(crate) const LOOP_BUDGET: usize = 60_000;

/// The threads of a software driver's workgroup: one SIMD register.
const CPU_LANES: usize = 8;
/// A GPU workgroup is a square of this many threads a side.
const GPU_SIDE: usize = 8;
/// Bounds the run time of one workgroup, which no slicing can cut.
const MOST_KEYS_A_TASK: usize = 16_384;

/// The kind of processor that tiles are shaped for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// Registers are scarce, and workgroup memory is fast.
    Gpu,
    /// Every load is slow, and spills are cheap. With `shuffles`, lanes can share their loads.
    Cpu { shuffles: bool },
}

/// The shape of the fused kernel's tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    pub(crate) target: Target,
    /// The threads that divide a tile's rows among them.
    pub(crate) row_threads: usize,
    pub(crate) thread_rows: usize,
    /// The keys of one step of the kernel's loop.
    pub(crate) step_keys: usize,
    /// The sizes that the shader is unrolled for, in quads of four elements.
    pub(crate) head_quads: usize,
    pub(crate) value_quads: usize,
}

impl Tile {
    /// The most rows for each key head that [`narrow`](Self::narrow) serves better.
    pub(crate) const FEW_ROWS: usize = 8;

    /// The tile for many rows.
    pub(crate) fn wide(target: Target, head_size: usize, value_size: usize) -> Self {
        let narrow = Self::narrow(target, head_size, value_size, 1);
        if target == Target::Gpu {
            // At most 128 registers of accumulators.
            return Self { thread_rows: fitting(256, narrow.value_quads, 4), ..narrow };
        }
        // The compile time grows steeply with a thread's variables and with its loads.
        let quads = narrow.head_quads + narrow.value_quads;
        let has_few_loads = quads <= 64 || target == Target::Cpu { shuffles: true };
        let (thread_rows, step_keys) = (fitting(512, quads, 8), if has_few_loads { 4 } else { 1 });
        Self { row_threads: CPU_LANES, thread_rows, step_keys, ..narrow }
    }

    /// The tile for decoding and for a few global rows, where `rows` share each key head.
    pub(crate) fn narrow(target: Target, head_size: usize, value_size: usize, rows: usize) -> Self {
        let (head_quads, value_quads) = (size_class(head_size), size_class(value_size));
        match target {
            Target::Gpu => Self {
                target,
                row_threads: GPU_SIDE,
                thread_rows: 1,
                step_keys: 4 * GPU_SIDE,
                // The products of queries and keys are a loop, so one shader serves all sizes.
                head_quads: 0,
                value_quads: value_quads.next_multiple_of(GPU_SIDE),
            },
            Target::Cpu { .. } => {
                let most = fitting(512, head_quads + value_quads, Self::FEW_ROWS);
                let thread_rows = rows.clamp(1, most).next_power_of_two();
                Self { target, row_threads: 1, thread_rows, step_keys: 1, head_quads, value_quads }
            }
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.row_threads * self.thread_rows
    }

    /// The tasks that one workgroup takes.
    pub(crate) fn workgroup_tasks(&self) -> usize {
        if self.target == Target::Gpu { 1 } else { CPU_LANES / self.row_threads }
    }

    /// The most listed keys of a row that the tile can add itself, which saves a pass of slow loads.
    pub(crate) fn longest_list(&self) -> usize {
        let is_quick_to_compile = self.head_quads + self.value_quads <= 32;
        let is_wide_cpu = self.target != Target::Gpu && self.row_threads > 1;
        if is_wide_cpu && is_quick_to_compile { 64 } else { 0 }
    }

    /// Keys are split until there are about this many tasks.
    pub(crate) fn wanted_tasks(&self) -> usize {
        if self.target == Target::Gpu { 1024 } else { 16 * self.workgroup_tasks() }
    }

    /// Below this, a task would spend more on its rows than on its keys.
    pub(crate) fn least_steps(&self) -> usize {
        match self.target {
            Target::Gpu => 1,
            Target::Cpu { .. } => 8 * self.rows().max(4) / self.step_keys,
        }
    }

    pub(crate) fn most_steps(&self, head_size: usize) -> usize {
        let iterations = match self.target {
            Target::Gpu => 2 + 4 * (head_size.div_ceil(32) + self.value_quads / GPU_SIDE),
            Target::Cpu { .. } => 3 + 2 * self.thread_rows,
        };
        (LOOP_BUDGET / iterations).min(MOST_KEYS_A_TASK / self.step_keys)
    }
}

/// The shape of a matrix product's tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProductTile {
    pub(crate) target: Target,
    pub(crate) thread_rows: usize,
    pub(crate) columns: usize,
}

impl ProductTile {
    /// The longest inner axis of one dispatch.
    pub(crate) const MOST_INNER: usize = 2 * LOOP_BUDGET;

    /// A `small` tile is slower, and much quicker to compile.
    pub(crate) fn new(target: Target, columns: usize, small: bool) -> Self {
        let (thread_rows, columns) = match (target, small) {
            (Target::Gpu, _) => (if small { 1 } else { 4 }, 4 * GPU_SIDE),
            (Target::Cpu { .. }, true) => (1, CPU_LANES),
            (Target::Cpu { shuffles: false }, false) => (8, CPU_LANES),
            (Target::Cpu { shuffles: true }, false) => {
                (8, columns.clamp(16, 64).next_power_of_two())
            }
        };
        Self { target, thread_rows, columns }
    }

    /// For very many columns. On a CPU, the rows are loaded half as often, for a longer compile.
    pub(crate) fn widened(self) -> Self {
        let is_bound_by_rows =
            self.target == Target::Cpu { shuffles: true } && self.thread_rows > 1;
        Self { columns: if is_bound_by_rows { 2 * self.columns } else { self.columns }, ..self }
    }

    pub(crate) fn rows(&self) -> usize {
        self.thread_rows * if self.target == Target::Gpu { GPU_SIDE } else { CPU_LANES }
    }
}

/// The quads that a head size rounds up to. The classes are few, so that shaders are shared.
fn size_class(size: usize) -> usize {
    size.next_multiple_of(if size <= 128 { 16 } else { 64 }) / 4
}

/// The largest power of two, from 1 to `most`, of things of size `each` that fit `room`.
fn fitting(room: usize, each: usize, most: usize) -> usize {
    1 << (room / each).clamp(1, most).ilog2()
}
