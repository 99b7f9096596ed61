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
    /// Of the weight's bytes as they were loaded, if they were.
    pub(crate) checksum: Option<u32>,
}

impl LinearWeights {
    pub(crate) fn new(weight: View) -> Self {
        Self { weight, bias: None, checksum: None }
    }

    /// Whether a module has a bias is the caller's to say, since one may lie in a file that was not given.
    pub(crate) fn load(
        context: &Context,
        checkpoint: &Checkpoint<'_>,
        (module, shape): (&str, [usize; 2]),
        has_bias: bool,
        storing: Storing,
    ) -> Result<Self> {
        let [weight, bias] = ["weight", "bias"].map(|name| parameter(module, name));
        let (layout, bytes) = storing.read(checkpoint, &weight, &shape)?;
        match (has_bias, checkpoint.contains(&bias)) {
            (true, false) => {
                let expected = "this tensor, since the module is said to have a bias";
                return Err(Error::presence(bias, expected, "none (is a shard missing?)"));
            }
            (false, true) => {
                let expected = "none, since the module is said to have no bias";
                return Err(Error::presence(bias, expected, "one"));
            }
            _ => {}
        }
        let bias = has_bias.then(|| {
            let (layout, bytes) = storing.read(checkpoint, &bias, &shape[..1])?;
            context.runtime.upload_bytes(&bias, layout, &bytes)
        });
        Ok(Self {
            bias: bias.transpose()?,
            weight: context.runtime.upload_bytes(&weight, layout, &bytes)?,
            checksum: Some(crc32fast::hash(&bytes)),
        })
    }

    pub(crate) fn outputs(&self, range: Range<usize>) -> Result<Self> {
        self.check("", self.shape())?;
        let narrow = |tensor: &View, from_last: usize| {
            let axis = tensor.layout().shape().len().saturating_sub(from_last);
            Ok(tensor.with_layout(tensor.layout().narrow(axis, range.clone())?))
        };
        let bias = self.bias.as_ref().map(|bias| narrow(bias, 1));
        Ok(Self { weight: narrow(&self.weight, 2)?, bias: bias.transpose()?, ..*self })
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
