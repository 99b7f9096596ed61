//! Rotary embeddings as an operation.

use ndarray::Array3;

use super::Context;
use super::pointwise::{BY_ROW, BlockValues, DISPATCH_ITEMS, Pointwise};
use super::relay::Writing;
use crate::error::{Error, Result};
use crate::runtime::{Commands, Params, Shader, Storage, Usage, View, check_in_place};
use crate::spec::{MAX_HEAD_SIZE, Rotary};
use crate::tensor::{Extent, Layout, check_floats, check_shape, each_item, with_columns};

#[derive(Clone, Debug)]
pub(crate) struct Rotation {
    kernel: Pointwise,
    head_size: usize,
    axes: usize,
    params: Params,
}

/// The positions that rows are rotated to.
#[derive(Clone, Copy)]
pub(crate) enum Angles<'a> {
    /// That of each item's first row, or of all items'. The next rows follow it.
    From(&'a [i64]),
    /// `[axes or 1, items or 1, rows]`.
    Each(&'a Array3<i64>),
}

impl Angles<'_> {
    pub(crate) fn check(positions: &Array3<i64>, [axes, items, rows]: [usize; 3]) -> Result<()> {
        let expected = [Extent::OrOne(axes), Extent::OrOne(items), Extent::Exactly(rows)];
        check_shape("positions", positions.shape(), &expected)
    }

    pub(super) fn of(positions: &Array3<i64>, [axis, item, row]: [usize; 3]) -> i64 {
        let (axes, items, _) = positions.dim();
        positions[[axis % axes, item % items, row]]
    }
}

/// What `shaders/ops/turning.wgsl` reads.
#[derive(Clone, Debug)]
pub(super) struct Turns {
    pub(super) table: Vec<[u32; 4]>,
    pub(super) axes: usize,
    rotated: usize,
    gain: f32,
}

impl Turns {
    pub(super) fn new(rotary: &Rotary, head_size: usize, direct: fn(u64) -> u64) -> Result<Self> {
        let mut turns = rotary.column_turns(head_size)?;
        let rotated = turns.len();
        turns.resize(head_size.next_multiple_of(4), 0);
        let (axes, mut column_axes) = (rotary.axis_count(), rotary.column_axes(rotated));
        column_axes.resize(turns.len(), 0);
        let quads = |(turns, of_columns): (&[u64; 4], &[u32; 4])| {
            let words = [0, 32].map(|shift| turns.map(|turns| (direct(turns) >> shift) as u32));
            words.into_iter().chain((axes > 1).then_some(*of_columns))
        };
        let table = turns.as_chunks().0.iter().zip(column_axes.as_chunks().0).flat_map(quads);
        Ok(Self { table: table.collect(), axes, rotated, gain: rotary.gain()? })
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
    pub(crate) fn inverse(
        context: &Context,
        rotary: &Rotary,
        input: &Layout,
        output: &Layout,
    ) -> Result<Self> {
        Self::compile(context, rotary, [input, output], u64::wrapping_neg)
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
            .define("axes", turns.axes)
            .buffer("table", false)
            .buffer(BY_ROW, false)
            .reads("input", storage);
        Ok(Self {
            kernel: Pointwise::new(context, shader, output, Some(table))?,
            head_size,
            axes: turns.axes,
            params: turns.params(),
        })
    }

    pub(crate) fn commands(
        &self,
        input: &View,
        output: &View,
        angles: Angles<'_>,
    ) -> Result<Commands> {
        check_shapes(input.layout(), output.layout(), self.head_size)?;
        let [items, _, rows, _] = input.layout().dims();
        let (firsts, given) = match angles {
            Angles::From(firsts) => (firsts, None),
            Angles::Each(given) => (&[0][..], Some(given)),
        };
        let first = each_item("positions", firsts, items)?;
        given.map_or(Ok(()), |given| Angles::check(given, [self.axes, items, rows]))?;
        let (inputs, output) = ([("input", input)], ("output", output));
        check_in_place(&inputs, &[output])?;
        self.kernel.writing(&inputs, output, Writing::Replacing, |block| {
            let [items, _, rows] = block.0.clone();
            let mut positions = [[0; 4]; DISPATCH_ITEMS];
            for (words, item) in positions.iter_mut().zip(items.clone()) {
                let first = first(item).wrapping_add(rows.start as i64);
                *words = [first as u32, (first >> 32) as u32, 0, 0];
            }
            let by_row = given.map(|given| {
                let all = ndarray::indices([items.len(), rows.len(), self.axes]).into_iter();
                let at = |(item, row, axis)| [axis, items.start + item, rows.start + row];
                let mut all: Vec<_> = all.map(|index| Angles::of(given, at(index))).collect();
                all.resize(all.len().next_multiple_of(2), 0);
                bytemuck::cast_slice(&all).into()
            });
            let params = self.params.clone().with("positions", &positions[..]);
            BlockValues { params: params.with("has_rows", given.is_some()), by_row }
        })
    }
}

fn check_shapes(input: &Layout, output: &Layout, head_size: usize) -> Result<()> {
    check_floats("input", input, &with_columns(input, head_size))?;
    check_floats("output", output, input.shape())
}
