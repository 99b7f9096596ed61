//! The weight and the bias of a linear map.

use std::ops::Range;

use super::Context;
use crate::error::{Error, Result};
use crate::runtime::{Named, Usage, View};
use crate::tensor::{Checkpoint, Storing, check_floats};

impl Context {
    /// Copies a checkpoint's tensor, which must have this shape, to the device.
    pub(crate) fn load(
        &self,
        checkpoint: &Checkpoint<'_>,
        name: &str,
        shape: &[usize],
    ) -> Result<View> {
        let (layout, bytes) = checkpoint.tensor(name, shape)?;
        self.runtime.upload_bytes(name, layout, &bytes)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct LinearWeights {
    pub(crate) weight: View,
    pub(crate) bias: Option<View>,
}

impl LinearWeights {
    pub(crate) fn load(
        context: &Context,
        checkpoint: &Checkpoint<'_>,
        module: &str,
        shape: [usize; 2],
    ) -> Result<Self> {
        Self::load_stored(context, checkpoint, module, shape, Storing::default())
    }

    pub(crate) fn load_stored(
        context: &Context,
        checkpoint: &Checkpoint<'_>,
        module: &str,
        shape: [usize; 2],
        storing: Storing,
    ) -> Result<Self> {
        let load = |name: &str, shape| {
            let (layout, bytes) = storing.read(checkpoint, name, shape)?;
            context.runtime.upload_bytes(name, layout, &bytes)
        };
        let [weight, bias] = ["weight", "bias"].map(|name| parameter(module, name));
        let weight = load(&weight, &shape[..])?;
        let bias = checkpoint.contains(&bias).then(|| load(&bias, &shape[..1]));
        Ok(Self { weight, bias: bias.transpose()? })
    }

    pub(crate) fn outputs(&self, range: Range<usize>) -> Result<Self> {
        self.check("", self.shape())?;
        let narrow = |tensor: &View, from_last: usize| {
            let axis = tensor.layout().shape().len().saturating_sub(from_last);
            Ok(tensor.with_layout(tensor.layout().narrow(axis, range.clone())?))
        };
        let bias = self.bias.as_ref().map(|bias| narrow(bias, 1));
        Ok(Self { weight: narrow(&self.weight, 2)?, bias: bias.transpose()? })
    }

    pub(crate) fn shape(&self) -> [usize; 2] {
        let [.., outputs, inputs] = self.weight.layout().dims();
        [outputs, inputs]
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = Named<'_>> {
        [("weight", &self.weight)].into_iter().chain(self.bias.iter().map(|bias| ("bias", bias)))
    }

    /// `owner` comes before the names in errors.
    pub(crate) fn check(&self, owner: &str, shape: [usize; 2]) -> Result<()> {
        let found = self.weight.layout().shape();
        if found.len() < 2 || found.contains(&0) {
            let expected =
                format!("two axes, neither empty, such as {:?}", shape.map(|n| n.max(1)));
            return Err(Error::shape(format!("{owner}weight"), expected, format!("{found:?}")));
        }
        for ((name, tensor), shape) in self.named().zip([&shape[..], &shape[..1]]) {
            check_floats(format!("{owner}{name}"), tensor.layout(), shape)?;
            tensor.check(format!("{owner}{name}"), Usage::Storage)?;
        }
        Ok(())
    }
}

/// The name of a module's `weight` or `bias`.
pub(crate) fn parameter(module: &str, parameter: &str) -> String {
    let dot = if module.is_empty() || module.ends_with(['_', '.']) { "" } else { "." };
    format!("{module}{dot}{parameter}")
}
