//! The linear map `output = input · weightᵀ + bias`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::LinearWeights;
use super::blocks::{Block, check_floats, with_columns};
use super::gpu::{Engine, Recording, Resource, Tensor, check_buffers, pieces};
use super::linear_kernels::LinearKernels;
use super::relay::Relay;
use crate::plan::ProductTile;
use crate::shader::{Shader, Storage};
use crate::{Element, Layout, Result};

/// `Params` in `shaders/common/linear.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    shape: [u32; 4],
    rows: u32,
    inner: u32,
    continues: u32,
}

/// PyTorch's `nn.Linear`, from `[…, inputs]` to `[…, outputs]`. Each tensor has its own float type,
/// and sums are in f32.
///
/// ```
/// use wgpu_attention::{Element, Engine, Layout, Linear, LinearWeights, ndarray::array};
///
/// # pollster::block_on(async {
/// let engine = Engine::open().await?;
/// let weights = LinearWeights::new(engine.upload(array![[1_f32, 2.0], [3.0, 4.0], [5.0, 6.0]])?);
/// let input = engine.upload(array![[1_f32, 10.0]])?;
/// let output = engine.allocate(Layout::new(Element::F32, [1, 3]))?;
///
/// let linear = Linear::new(&engine, &weights, &input, &output)?;
/// engine.submit(&linear.recording(&input, &output)?).await?;
/// assert_eq!(engine.download(&output).await?, array![[21.0, 43.0, 65.0]].into_dyn());
/// # Ok::<(), wgpu_attention::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Linear {
    engine: Engine,
    pub(super) weights: LinearWeights,
    cuts: Cuts,
    kernels: LinearKernels,
    relay: Relay,
}

/// The part of the weight that one dispatch takes.
#[derive(Clone, Copy, Debug)]
struct Cuts {
    columns: usize,
    inner: usize,
}

impl Linear {
    /// Compiles for tensors like these, which are layouts or tensors. Their element types and
    /// alignment stay as planned. The number of rows may change, so plan with the largest that is usual.
    pub fn new(
        engine: &Engine,
        weights: &LinearWeights,
        input: impl AsRef<Layout>,
        output: impl AsRef<Layout>,
    ) -> Result<Self> {
        let (input, output) = (input.as_ref(), output.as_ref());
        let [columns, inner] = weights.shape();
        weights.check("", [columns, inner])?;
        check_shapes(weights, input, output)?;
        let cuts = Cuts::new(engine, weights, input, output);
        let by_column = |layout| {
            let storage = Storage::quads(layout);
            Storage { in_quads: storage.in_quads && cuts.columns.is_multiple_of(4), ..storage }
        };
        // Sums that several dispatches add up stay in f32 until the last.
        let accumulates = cuts.inner < inner;
        let partial_sums = Storage { element: Element::F32, in_quads: false };
        let written = if accumulates { partial_sums } else { by_column(output) };
        let kernels = LinearKernels::compile(engine, input, columns, |template| {
            Shader::new(template)
                .define("accumulates", accumulates)
                .reads("input", Storage::quads(input))
                .reads("weight", Storage::quads(weights.weight.layout()))
                .reads("bias", weights.bias.as_ref().map(|bias| by_column(bias.layout())))
                .writes("output", written)
        })?;
        let relay = Relay::new(engine, written, by_column(output))?;
        Ok(Self { engine: engine.clone(), weights: weights.clone(), cuts, kernels, relay })
    }

    /// The map on these tensors. The output may share a buffer with the others, but no byte.
    pub fn recording(&self, input: &Tensor, output: &Tensor) -> Result<Recording> {
        check_shapes(&self.weights, input.layout(), output.layout())?;
        let inputs: Vec<_> = self.weights.named().chain([("input", input)]).collect();
        check_buffers(&inputs, &[("output", output)])?;
        let [all_columns, inner] = self.weights.shape();
        let is_direct =
            self.cuts.inner == inner && !inputs.iter().any(|(_, read)| read.shares_buffer(output));
        let mut recording = Recording::new(&self.engine);
        for columns in pieces(0..all_columns, self.cuts.columns) {
            let written = last_axis(output.layout(), &columns);
            let read = last_axis(input.layout(), &(0..self.cuts.inner));
            let bound = |block: &Block| {
                [block.of(&read), block.of(&written), self.relay.stand_in(&block.of(&written))]
            };
            for block in Block::cut(&self.engine, written.dims(), usize::MAX, bound) {
                let part = output.with_layout(block.of(&written));
                self.relay.write(
                    &mut recording,
                    ("output", &part),
                    is_direct,
                    |recording, part| self.sum(recording, input, part, &block, &columns),
                )?;
            }
        }
        Ok(recording)
    }

    /// Fills one part of the output.
    fn sum(
        &self,
        recording: &mut Recording,
        input: &Tensor,
        part: &Tensor,
        block: &Block,
        columns: &Range<usize>,
    ) -> Result<()> {
        let LinearWeights { weight, bias } = &self.weights;
        let kernel = self.kernels.for_rows(block.rows());
        for inner in pieces(0..self.weights.shape()[1], self.cuts.inner) {
            let params = Params {
                shape: block.shape(columns.len()),
                rows: block.rows() as u32,
                inner: inner.len() as u32,
                continues: u32::from(inner.start > 0),
            };
            let grid = kernel.grid(block.rows(), columns.len(), inner.len());
            recording.dispatch(&kernel.pipeline, &params, grid, |name| match (name, bias) {
                ("input", _) => {
                    Resource::Tensor(name, input, last_axis(&block.of(input.layout()), &inner))
                }
                ("weight", _) => {
                    let window = [None, None, Some(columns.clone()), Some(inner.clone())];
                    Resource::Tensor(name, weight, weight.layout().window(window))
                }
                ("bias", Some(bias)) => {
                    Resource::Tensor(name, bias, last_axis(bias.layout(), columns))
                }
                _ => Resource::Tensor(name, part, *part.layout()),
            })?;
        }
        Ok(())
    }
}

impl Cuts {
    fn new(engine: &Engine, weights: &LinearWeights, input: &Layout, output: &Layout) -> Self {
        let bytes = engine.limits().tensor_bytes();
        let fitting_row =
            |layout: &Layout| Block([0..1, 0..1, 0..1]).of(layout).fitting_length(3, bytes);
        let whole_quads = |length: usize| if length < 4 { length } else { length / 4 * 4 };
        let (weight, [all_columns, all_inner]) = (weights.weight.layout(), weights.shape());

        let fitting = fitting_row(weight).min(fitting_row(input));
        // Half a binding leaves room for the columns of a transposed weight.
        let inner = if fitting < all_inner { whole_quads(fitting.div_ceil(2)) } else { all_inner };
        let inner = inner.min(ProductTile::MOST_INNER);

        let rows = [output, &Layout::new(Element::F32, [all_columns])].map(fitting_row);
        let bias = weights.bias.as_ref().map(|bias| fitting_row(bias.layout()));
        let of_weight = last_axis(weight, &(0..inner)).fitting_length(2, bytes);
        let fitting = rows.into_iter().chain(bias).fold(of_weight, usize::min);
        Self {
            columns: if fitting < all_columns { whole_quads(fitting) } else { all_columns },
            inner,
        }
    }
}

fn check_shapes(weights: &LinearWeights, input: &Layout, output: &Layout) -> Result<()> {
    let [columns, inner] = weights.shape();
    check_floats("input", input, &with_columns(input, inner))?;
    check_floats("output", output, &with_columns(input, columns))
}

fn last_axis(layout: &Layout, range: &Range<usize>) -> Layout {
    layout.window([None, None, None, Some(range.clone())])
}
