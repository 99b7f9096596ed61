//! The gradients of a linear map's input, weight and bias.

use super::{Context, LinearWeights};
use crate::error::Result;
use crate::kernels::gradient_product;
use crate::runtime::{Commands, Factors, Named, Pipeline, Runtime, Summation, View};
use crate::tensor::{Layout, Window};

/// Something for each gradient that is wanted.
pub(crate) struct LinearGradients<T> {
    pub(crate) input: Option<T>,
    pub(crate) weight: Option<T>,
    pub(crate) bias: Option<T>,
}

#[derive(Debug)]
pub(crate) struct LinearBackward {
    runtime: Runtime,
    weight: View,
    /// The products that give the input's gradient and the weight's, where those are wanted.
    of_input: Option<Pipeline>,
    of_weight: Option<Pipeline>,
    summation: Summation,
}

impl LinearBackward {
    /// For weights and an input that have been checked.
    pub(crate) fn new<T>(
        context: &Context,
        weights: &LinearWeights,
        input: &Layout,
        wanted: &LinearGradients<T>,
    ) -> Result<Self> {
        let (hardware, [outputs, inputs]) = (context.hardware()?, weights.shape());
        let rows = input.dims()[..3].iter().copied().fold(1, usize::saturating_mul);
        let lengths = [rows, outputs, inputs];
        let product = |wanted: &Option<T>, factors: &Layout| {
            wanted.as_ref().map(|_| gradient_product(&hardware, factors.element(), lengths))
        };
        Ok(Self {
            of_input: product(&wanted.input, weights.weight.layout()).transpose()?,
            of_weight: product(&wanted.weight, input).transpose()?,
            summation: Summation::of_floats(&hardware.runtime)?,
            weight: weights.weight.clone(),
            runtime: hardware.runtime,
        })
    }

    /// Adds the share of some rows to the f32 `sums` of the planned gradients. `given` is the f32
    /// gradient of the output, in a buffer of its own. `kind` is that of `input`.
    pub(crate) fn add(
        &self,
        commands: &mut Commands,
        [given, input]: [&View; 2],
        kind: Factors,
        rows: Window,
        sums: &LinearGradients<Named<'_>>,
    ) -> Result<()> {
        let given = given.window(rows.clone());
        if given.layout().is_empty() {
            return Ok(());
        }
        if let Some((pipeline, (name, sums))) = self.of_input.as_ref().zip(sums.input) {
            let [given, sums] = as_one_item([given.clone(), sums.window(rows.clone())]);
            let factors = self.weight.swapped(2, 3);
            commands.add_product(
                &self.runtime,
                pipeline,
                [&given, &factors],
                Factors::Seen,
                (name, &sums),
            )?;
        }
        if let Some((pipeline, sums)) = self.of_weight.as_ref().zip(sums.weight) {
            let by_column = as_one_item([given.clone(), input.window(rows)]);
            let by_column = by_column.map(|tokens| tokens.swapped(2, 3));
            commands.add_product(&self.runtime, pipeline, by_column.each_ref(), kind, sums)?;
        }
        sums.bias.map_or(Ok(()), |sums| self.summation.add(commands, &given, sums))
    }
}

/// Views the rows of all items as one item's, if the strides of both tensors allow that. Otherwise
/// each item has a product of its own, which costs more where items are short.
fn as_one_item(tensors: [View; 2]) -> [View; 2] {
    let joined = |tokens: &View| {
        let layout = tokens.layout();
        let ([outer, batch, rows, columns], [_, item_stride, row_stride, stride]) =
            (layout.dims(), layout.broadcast_strides());
        let row_stride = if rows == 1 { item_stride } else { row_stride };
        (outer == 1 && rows.checked_mul(row_stride) == Some(item_stride)).then(|| {
            let all =
                Layout::strided(layout.element(), [batch * rows, columns], [row_stride, stride]);
            tokens.with_layout(all.with_offset(layout.offset()))
        })
    };
    match tensors.each_ref().map(joined) {
        [Some(first), Some(second)] => [first, second],
        _ => tensors,
    }
}
