//! Keeps the NaN that padded rows may hold out of sums over rows.

use super::Context;
use super::pointwise::{DISPATCH_ITEMS, Pointwise};
use crate::error::Result;
use crate::runtime::{Commands, Named, Params, Shader, Storage, View, pieces};
use crate::spec::{Filled, Input, Inputs, PADDED_LENGTHS};
use crate::tensor::{Layout, each_item};

/// Copies tokens, `[B, Lq, width]`. In a call's padded rows, what is not finite becomes 0. In other
/// rows it stays, since an application that scales its loss looks for overflows.
#[derive(Clone, Debug)]
pub(crate) struct PaddingFilter {
    kernel: Pointwise,
    input: Storage,
}

impl PaddingFilter {
    pub(crate) fn new(
        context: &Context,
        call: &Inputs<View>,
        input: &Layout,
        output: &Layout,
    ) -> Result<Self> {
        let input = Storage::quads(input);
        let mask = call.get(Input::QueryMask).map(|mask| Storage::scalars(mask.layout().element()));
        let shader = Shader::new("ops/padding_filter")
            .define("items", DISPATCH_ITEMS)
            .reads("input", input)
            .reads(Input::QueryMask.name(), mask);
        Ok(Self { kernel: Pointwise::new(context, shader, output, None)?, input })
    }

    /// For a call and tensors that have been checked.
    pub(crate) fn commands(
        &self,
        call: &Inputs<View>,
        (name, input): Named<'_>,
        output: &View,
    ) -> Result<Commands> {
        self.input.check(name, input.layout())?;
        let [_, batch, rows, _] = input.layout().dims();
        let lengths = match call.batch.filled() {
            Filled::Padded(lengths) => &lengths[..],
            _ => &[rows],
        };
        let length = each_item(PADDED_LENGTHS, lengths, batch)?;
        let mask = call.get(Input::QueryMask);
        let mask = mask.map(|mask| mask.with_layout(mask.layout().as_column()));
        let mut commands = Commands::new(&self.kernel.runtime);
        for items in pieces(0..batch, DISPATCH_ITEMS) {
            let part = |tensor: &View| tensor.window([None, Some(items.clone()), None, None]);
            let (input, mask) = (part(input), mask.as_ref().map(part));
            let mut inputs = vec![("input", &input)];
            inputs.extend(mask.iter().map(|mask| (Input::QueryMask.name(), mask)));
            commands.append(self.kernel.commands(&inputs, (name, &part(output)), |block| {
                let [_, own_items, rows] = block.0.clone();
                let mut lengths = [[0; 4]; DISPATCH_ITEMS];
                for (words, item) in lengths.iter_mut().zip(own_items) {
                    words[0] = length(items.start + item).saturating_sub(rows.start) as u32;
                }
                Params::default().with("lengths", &lengths[..])
            })?);
        }
        Ok(commands)
    }
}
