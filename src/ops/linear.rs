//! The linear map `output = scale · input · weightᵀ + bias`.

use super::relay::{Relay, Writing};
use super::{Context, LinearWeights};
use crate::error::{Error, Result};
use crate::kernels::{LaterRows, LinearKernels, MOST_INNER};
use crate::runtime::{
    Block, Commands, Mapping, ROW_AXES, Resource, Runtime, Shader, Storage, View, check_buffers,
    fitting_lengths, pieces,
};
use crate::tensor::{Element, Layout, check_floats, with_columns};

/// The axes of the work are three of rows, the output's columns, and the inner axis.
const INPUT: Mapping = [Some(0), Some(1), Some(2), Some(4)];
const OUTPUT: Mapping = [Some(0), Some(1), Some(2), Some(3)];
const WEIGHT: Mapping = [None, None, Some(3), Some(4)];
const BIAS: Mapping = [None, None, None, Some(3)];

#[derive(Clone, Debug)]
pub(crate) struct Linear {
    runtime: Runtime,
    pub(crate) weights: LinearWeights,
    pub(super) scale: f32,
    /// Whether the kernels can add to their output.
    may_add: bool,
    /// The columns and the inner length of the part of the weight that one dispatch takes.
    piece: [usize; 2],
    kernels: LinearKernels,
    relay: Relay,
}

impl Linear {
    /// For a caller that may add to the output.
    pub(crate) fn by_itself(
        context: &Context,
        weights: &LinearWeights,
        input: &Layout,
        output: &Layout,
    ) -> Result<Self> {
        Self::compile(context, weights, [input, output], LaterRows::default(), true)
    }

    /// For a caller that replaces the output. Adding to it would take a further dispatch.
    pub(crate) fn new(
        context: &Context,
        weights: &LinearWeights,
        input: &Layout,
        output: &Layout,
        later: LaterRows,
    ) -> Result<Self> {
        Self::compile(context, weights, [input, output], later, false)
    }

    pub(crate) fn scaled(self, scale: f32) -> Result<Self> {
        if !scale.is_finite() {
            return Err(Error::value("scale", "a finite number", scale));
        }
        Ok(Self { scale, ..self })
    }

    fn compile(
        context: &Context,
        weights: &LinearWeights,
        [input, output]: [&Layout; 2],
        later: LaterRows,
        may_add: bool,
    ) -> Result<Self> {
        let [columns, inner] = weights.shape();
        weights.check("", [columns, inner])?;
        check_shapes(weights, input, output)?;
        // Products of f16 are exact in f32, so tensor cores cost no precision here.
        let is_half =
            [input, weights.weight.layout()].iter().all(|factor| factor.element() == Element::F16);
        let hardware = context.hardware_for(is_half)?;
        let sums = Layout::new(Element::F32, [columns]);
        let mut tensors = vec![
            (*input, INPUT),
            (*weights.weight.layout(), WEIGHT),
            (*output, OUTPUT),
            (sums, BIAS),
        ];
        tensors.extend(weights.bias.as_ref().map(|bias| (*bias.layout(), BIAS)));
        let bytes = context.runtime.limits().tensor_bytes();
        // Cutting the inner axis costs a relay, so it is done only where one column is too long.
        let [.., inner_length] =
            fitting_lengths([1, 1, 1, 1, inner.min(MOST_INNER)], &tensors, bytes);
        let [.., piece_columns, piece_inner] =
            fitting_lengths([1, 1, 1, columns, inner_length], &tensors, bytes);

        let by_column = |layout| {
            let storage = Storage::quads(layout);
            Storage { in_quads: storage.in_quads && piece_columns.is_multiple_of(4), ..storage }
        };
        // Sums that several dispatches add up stay in f32 until the last.
        let accumulates = piece_inner < inner;
        let may_add = may_add || accumulates;
        let written = if accumulates { Storage::scalars(Element::F32) } else { by_column(output) };
        let kernels = LinearKernels::compile(&hardware, input, later, columns, |template| {
            Shader::new(template)
                .define("may_add", may_add)
                .reads("input", Storage::quads(input))
                .reads("weight", Storage::quads(weights.weight.layout()))
                .reads("bias", weights.bias.as_ref().map(|bias| by_column(bias.layout())))
                .writes("output", written)
        })?;
        let relay = Relay::new(&hardware, written, by_column(output))?;
        let (weights, piece) = (weights.clone(), [piece_columns, piece_inner]);
        Ok(Self { runtime: hardware.runtime, weights, scale: 1.0, may_add, piece, kernels, relay })
    }

    pub(crate) fn commands(&self, input: &View, output: &View) -> Result<Commands> {
        self.writing(input, output, Writing::Replacing)
    }

    pub(crate) fn writing(
        &self,
        input: &View,
        output: &View,
        writing: Writing,
    ) -> Result<Commands> {
        check_shapes(&self.weights, input.layout(), output.layout())?;
        let inputs: Vec<_> = self.weights.named().chain([("input", input)]).collect();
        check_buffers(&inputs, &[("output", output)])?;
        let ([columns, inner], [outer, batch, rows, _]) =
            (self.weights.shape(), output.layout().dims());
        let is_direct = self.piece[1] == inner
            && (self.may_add || writing == Writing::Replacing)
            && !inputs.iter().any(|(_, read)| read.shares_buffer(output));

        // The shaders were compiled for the pieces of the weight, so only rows are cut here.
        let first =
            Block([outer, batch, rows, self.piece[0], self.piece[1]].map(|length| 0..length));
        let written = first.of(output.layout(), OUTPUT);
        let tensors = [first.of(input.layout(), INPUT), written, self.relay.stand_in(&written)];
        let tensors = tensors.map(|layout| (layout, ROW_AXES));
        let [a, b, c] =
            fitting_lengths([outer, batch, rows], &tensors, self.runtime.limits().tensor_bytes());
        let mut commands = Commands::new(&self.runtime);
        for block in
            Block::all([outer, batch, rows, columns, inner], [a, b, c, self.piece[0], inner])
        {
            let part = output.part(&block, OUTPUT);
            self.relay.write(
                &mut commands,
                ("output", &part),
                is_direct,
                writing,
                |commands, part, writing| self.sum(commands, input, part, block, writing),
            )?;
        }
        Ok(commands)
    }

    /// Fills a block's part of the output.
    fn sum(
        &self,
        commands: &mut Commands,
        input: &View,
        part: &View,
        mut block: Block<5>,
        writing: Writing,
    ) -> Result<()> {
        let LinearWeights { weight, bias, .. } = &self.weights;
        let [outer, batch, length, columns, all_inner] = block.lengths();
        let rows = outer * batch * length;
        for inner in pieces(0..all_inner, self.piece[1]) {
            let params = if inner.start > 0 { Writing::Adding } else { writing }
                .params()
                .with("scale", self.scale)
                .with("shape", [outer, batch, length, columns])
                .with("rows", rows)
                .with("inner", inner.len())
                .with("continues", inner.start > 0);
            let (pipeline, grid) = self.kernels.for_block(rows, columns, inner.len());
            block.0[4] = inner;
            commands.dispatch(pipeline, &params, grid, |name| {
                Resource::tensor(
                    name,
                    match (name, bias) {
                        ("input", _) => input.part(&block, INPUT),
                        ("weight", _) => weight.part(&block, WEIGHT),
                        ("bias", Some(bias)) => bias.part(&block, BIAS),
                        _ => part.clone(),
                    },
                )
            })?;
        }
        Ok(())
    }
}

fn check_shapes(weights: &LinearWeights, input: &Layout, output: &Layout) -> Result<()> {
    let [columns, inner] = weights.shape();
    check_floats("input", input, &with_columns(input, inner))?;
    check_floats("output", output, &with_columns(input, columns))
}
