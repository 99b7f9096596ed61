//! Rotary embeddings as an operation.

use super::Context;
use super::pointwise::{DISPATCH_ITEMS, Pointwise};
use crate::error::{Error, Result};
use crate::runtime::{Commands, Params, Shader, Storage, Usage, View, check_in_place};
use crate::spec::{MAX_HEAD_SIZE, Rotary};
use crate::tensor::{Layout, check_floats, each_item, with_columns};

#[derive(Clone, Debug)]
pub(crate) struct Rotation {
    kernel: Pointwise,
    head_size: usize,
    params: Params,
}

/// What `shaders/ops/turning.wgsl` reads.
#[derive(Clone, Debug)]
pub(super) struct Turns {
    pub(super) table: Vec<[u32; 4]>,
    rotated: usize,
    gain: f32,
}

impl Turns {
    pub(super) fn new(rotary: &Rotary, head_size: usize, direct: fn(u64) -> u64) -> Result<Self> {
        let mut turns = rotary.column_turns(head_size)?;
        let rotated = turns.len();
        turns.resize(head_size.next_multiple_of(4), 0);
        let words = |quad: &[u64; 4]| {
            [0, 32].map(|shift| quad.map(|turns| (direct(turns) >> shift) as u32))
        };
        let table = turns.as_chunks().0.iter().flat_map(words).collect();
        Ok(Self { table, rotated, gain: rotary.gain()? })
    }

    pub(super) fn params(&self) -> Params {
        Params::default().with("rotated", self.rotated).with("gain", self.gain)
    }
}

impl Rotation {
    pub(crate) fn new(
        context: &Context,
        rotary: &Rotary,
        input: &Layout,
        output: &Layout,
    ) -> Result<Self> {
        Self::compile(context, rotary, [input, output], |turns| turns)
    }

    /// Turns heads back, which is also what a rotation does to their gradients.
    pub(crate) fn inverse(context: &Context, rotary: &Rotary, heads: &Layout) -> Result<Self> {
        Self::compile(context, rotary, [heads; 2], u64::wrapping_neg)
    }

    fn compile(
        context: &Context,
        rotary: &Rotary,
        [input, output]: [&Layout; 2],
        direct: fn(u64) -> u64,
    ) -> Result<Self> {
        let head_size = input.dims()[3];
        if head_size > MAX_HEAD_SIZE {
            let expected = format!("a head size of at most {MAX_HEAD_SIZE}");
            return Err(Error::limit("input", expected, head_size));
        }
        check_shapes(input, output, head_size)?;
        let turns = Turns::new(rotary, head_size, direct)?;
        let table = bytemuck::cast_slice(&turns.table);
        let table = context.runtime.filled_buffer("rotary frequencies", Usage::Storage, table)?;

        let mut storage = Storage::quads(input);
        // A quad's partners must form a quad too.
        storage.in_quads &= rotary.is_interleaved || turns.rotated % 8 == 0;
        let shader = Shader::new("ops/rotary")
            .define("items", DISPATCH_ITEMS)
            .define("is_interleaved", rotary.is_interleaved)
            .define("in_quads", storage.in_quads)
            .buffer("table", false)
            .reads("input", storage);
        Ok(Self {
            kernel: Pointwise::new(context, shader, output, Some(table))?,
            head_size,
            params: turns.params(),
        })
    }

    pub(crate) fn commands(
        &self,
        input: &View,
        output: &View,
        positions: &[i64],
    ) -> Result<Commands> {
        check_shapes(input.layout(), output.layout(), self.head_size)?;
        let position = each_item("positions", positions, input.layout().dims()[0])?;
        let (inputs, output) = ([("input", input)], ("output", output));
        check_in_place(&inputs, &[output])?;
        self.kernel.commands(&inputs, output, |block| {
            let [items, _, rows] = block.0.clone();
            let mut positions = [[0; 4]; DISPATCH_ITEMS];
            for (words, item) in positions.iter_mut().zip(items) {
                let first = position(item).wrapping_add(rows.start as i64);
                *words = [first as u32, (first >> 32) as u32, 0, 0];
            }
            self.params.clone().with("positions", &positions[..])
        })
    }
}

fn check_shapes(input: &Layout, output: &Layout, head_size: usize) -> Result<()> {
    check_floats("input", input, &with_columns(input, head_size))?;
    check_floats("output", output, input.shape())
}
