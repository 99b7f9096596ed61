//! Weights on the device.

use std::ops::Range;

use super::blocks::check_floats;
use super::gpu::{Engine, TENSOR_USAGES, Tensor};
use super::pointwise::Named;
use super::wgpu;
use crate::{Checkpoint, Error, Layer, Projection, Result, WeightNames};

impl Engine {
    /// Copies a checkpoint's tensor, which must have this shape, to the device. Half precision stays
    /// half, and f64 becomes f32.
    pub fn load(&self, checkpoint: &Checkpoint<'_>, name: &str, shape: &[usize]) -> Result<Tensor> {
        let (layout, bytes) = checkpoint.tensor(name, shape)?;
        Ok(Tensor::new(&self.filled_buffer(name, &bytes, TENSOR_USAGES)?, layout))
    }
}

/// The weight `[outputs, inputs]` of a [`Linear`](super::Linear), and its optional bias `[outputs]`.
/// It is a handle: clones share the buffers.
#[derive(Clone, Debug)]
pub struct LinearWeights {
    pub(super) weight: Tensor,
    pub(super) bias: Option<Tensor>,
}

impl LinearWeights {
    /// Takes a view of the application's buffer, or an array from [`Engine::upload`].
    pub fn new(weight: impl Into<Tensor>) -> Self {
        Self { weight: weight.into(), bias: None }
    }

    /// Adds a bias.
    #[must_use]
    pub fn with_bias(self, bias: impl Into<Tensor>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// Loads `<module>.weight` of shape `[outputs, inputs]`, and `<module>.bias` if there is one.
    pub fn load(
        engine: &Engine,
        checkpoint: &Checkpoint<'_>,
        module: &str,
        shape: [usize; 2],
    ) -> Result<Self> {
        let [weight, bias] = ["weight", "bias"].map(|name| WeightNames::parameter(module, name));
        let weight = engine.load(checkpoint, &weight, &shape)?;
        let bias = checkpoint.contains(&bias).then(|| engine.load(checkpoint, &bias, &shape[..1]));
        Ok(Self { weight, bias: bias.transpose()? })
    }

    /// A view of the weights of some outputs, such as the keys' within a packed projection.
    pub fn outputs(&self, range: Range<usize>) -> Result<Self> {
        self.check("", self.shape())?;
        let narrow = |tensor: &Tensor, from_last: usize| {
            let axis = tensor.layout().shape().len().saturating_sub(from_last);
            Ok(tensor.with_layout(tensor.layout().narrow(axis, range.clone())?))
        };
        let bias = self.bias.as_ref().map(|bias| narrow(bias, 1));
        Ok(Self { weight: narrow(&self.weight, 2)?, bias: bias.transpose()? })
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        let [.., outputs, inputs] = self.weight.layout().dims();
        [outputs, inputs]
    }

    pub(super) fn named(&self) -> impl Iterator<Item = Named<'_>> {
        [("weight", &self.weight)].into_iter().chain(self.bias.iter().map(|bias| ("bias", bias)))
    }

    /// `owner` comes before the names in errors.
    pub(super) fn check(&self, owner: &str, shape: [usize; 2]) -> Result<()> {
        let found = self.weight.layout().shape();
        if found.len() < 2 || found.contains(&0) {
            let expected =
                format!("two axes, neither empty, such as {:?}", shape.map(|n| n.max(1)));
            return Err(Error::shape(format!("{owner}weight"), expected, format!("{found:?}")));
        }
        for ((name, tensor), shape) in self.named().zip([&shape[..], &shape[..1]]) {
            check_floats(format!("{owner}{name}"), tensor.layout(), shape)?;
            tensor.check(format!("{owner}{name}"), wgpu::BufferUsages::STORAGE)?;
        }
        Ok(())
    }
}

/// The weights of a [`Layer`]'s projections. It is a handle: clones share the buffers.
#[derive(Clone, Debug)]
pub struct LayerWeights {
    /// In the order of [`Projection`].
    projections: Vec<LinearWeights>,
}

impl LayerWeights {
    /// The four projections that every layer has.
    pub fn new(
        query: LinearWeights,
        key: LinearWeights,
        value: LinearWeights,
        output: LinearWeights,
    ) -> Self {
        Self { projections: vec![query, key, value, output] }
    }

    /// Adds Longformer's global projections.
    #[must_use]
    pub fn with_global(
        mut self,
        query: LinearWeights,
        key: LinearWeights,
        value: LinearWeights,
    ) -> Self {
        self.projections.truncate(Projection::QueryGlobal as usize);
        self.projections.extend([query, key, value]);
        self
    }

    /// Loads the projections that a layer needs, and checks their shapes.
    pub fn load(
        engine: &Engine,
        layer: &Layer,
        checkpoint: &Checkpoint<'_>,
        names: &WeightNames,
    ) -> Result<Self> {
        layer.check()?;
        let load = |projection, shape| {
            let unnamed =
                || Error::presence(projection, "its name, from WeightNames::global", "none");
            LinearWeights::load(
                engine,
                checkpoint,
                &names.module(projection).ok_or_else(unnamed)?,
                shape,
            )
        };
        let mut projections = Vec::new();
        if names.is_packed {
            let [query, key, value] =
                [0, 1, 2].map(|index| layer.weight_shape(Projection::ALL[index])[0]);
            let packed = load(Projection::Query, [query + key + value, layer.width])?;
            for outputs in [0..query, query..query + key, query + key..query + key + value] {
                projections.push(packed.outputs(outputs)?);
            }
        }
        for &projection in &layer.projections()[projections.len()..] {
            projections.push(load(projection, layer.weight_shape(projection))?);
        }
        Ok(Self { projections })
    }

    /// The weights of one projection, if there are any.
    pub fn get(&self, projection: Projection) -> Option<&LinearWeights> {
        self.projections.get(projection as usize)
    }

    /// The weights of each of the layer's projections, and of no other.
    pub(super) fn checked(&self, layer: &Layer) -> Result<&[LinearWeights]> {
        for projection in Projection::ALL {
            let shape = layer.weight_shape(projection);
            match (layer.projections().contains(&projection), self.get(projection)) {
                (true, Some(weights)) => weights.check(&format!("{projection}'s "), shape)?,
                (true, None) => {
                    return Err(Error::presence(
                        projection,
                        format!("a weight of shape {shape:?}"),
                        "none",
                    ));
                }
                (false, Some(_)) => {
                    return Err(Error::presence(
                        projection,
                        "a global form that uses it",
                        "GlobalForm::Shared",
                    ));
                }
                (false, None) => {}
            }
        }
        Ok(&self.projections)
    }
}
