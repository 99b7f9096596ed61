//! Weights on the device.

use std::ops::Range;

use super::{Engine, Tensor};
use crate::error::Result;
use crate::layer::{Layer, Projection, WeightNames};
use crate::tensor::Checkpoint;
use crate::{layer, ops};

impl Engine {
    /// Copies a checkpoint's tensor, which must have this shape, to the device. Half precision stays
    /// half, and f64 becomes f32.
    pub fn load(&self, checkpoint: &Checkpoint<'_>, name: &str, shape: &[usize]) -> Result<Tensor> {
        self.context.load(checkpoint, name, shape).map(Tensor::of)
    }
}

/// The weight `[outputs, inputs]` of a [`Linear`](super::Linear), and its optional bias `[outputs]`.
/// It is a handle: clones share the buffers.
#[derive(Clone, Debug)]
pub struct LinearWeights {
    pub(super) views: ops::LinearWeights,
}

impl LinearWeights {
    /// Takes a view of the application's buffer, or an array from [`Engine::upload`].
    pub fn new(weight: impl Into<Tensor>) -> Self {
        Self { views: ops::LinearWeights { weight: weight.into().view, bias: None } }
    }

    /// Adds a bias.
    #[must_use]
    pub fn with_bias(self, bias: impl Into<Tensor>) -> Self {
        Self { views: ops::LinearWeights { bias: Some(bias.into().view), ..self.views } }
    }

    /// Loads `<module>.weight` of shape `[outputs, inputs]`, and `<module>.bias` if there is one.
    pub fn load(
        engine: &Engine,
        checkpoint: &Checkpoint<'_>,
        module: &str,
        shape: [usize; 2],
    ) -> Result<Self> {
        ops::LinearWeights::load(&engine.context, checkpoint, module, shape)
            .map(|views| Self { views })
    }

    /// The weight, `[outputs, inputs]`. Plans read its buffer each time they run, so an optimiser
    /// can update it in place. The parts of a packed projection are views of one buffer.
    pub fn weight(&self) -> Tensor {
        Tensor::of(self.views.weight.clone())
    }

    /// The bias, `[outputs]`, if there is one.
    pub fn bias(&self) -> Option<Tensor> {
        self.views.bias.clone().map(Tensor::of)
    }

    /// A view of the weights of some outputs, such as the keys' within a packed projection.
    pub fn outputs(&self, range: Range<usize>) -> Result<Self> {
        self.views.outputs(range).map(|views| Self { views })
    }
}

/// The weights of a [`Layer`]'s projections. It is a handle: clones share the buffers.
#[derive(Clone, Debug)]
pub struct LayerWeights {
    /// In the order of [`Projection`].
    projections: Vec<LinearWeights>,
    norms: Option<[Tensor; 2]>,
}

impl LayerWeights {
    /// The four projections that every layer has.
    pub fn new(
        query: LinearWeights,
        key: LinearWeights,
        value: LinearWeights,
        output: LinearWeights,
    ) -> Self {
        Self { projections: vec![query, key, value, output], norms: None }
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

    /// Adds the weights of a [norm of queries and keys](Layer::query_key_norm), each `[head_size]`.
    #[must_use]
    pub fn with_norms(self, query: impl Into<Tensor>, key: impl Into<Tensor>) -> Self {
        Self { norms: Some([query.into(), key.into()]), ..self }
    }

    /// Loads the projections that a layer needs, and checks their shapes.
    pub fn load(
        engine: &Engine,
        layer: &Layer,
        checkpoint: &Checkpoint<'_>,
        names: &WeightNames,
    ) -> Result<Self> {
        let loaded = layer::LayerWeights::load(&engine.context, layer, checkpoint, names)?;
        Ok(Self {
            projections: loaded
                .projections
                .into_iter()
                .map(|views| LinearWeights { views })
                .collect(),
            norms: loaded.norms.map(|norms| norms.map(Tensor::of)),
        })
    }

    /// The weights of one projection, if there are any.
    pub fn get(&self, projection: Projection) -> Option<&LinearWeights> {
        self.projections.get(projection as usize)
    }

    pub(super) fn views(&self) -> layer::LayerWeights {
        layer::LayerWeights {
            projections: self.projections.iter().map(|weights| weights.views.clone()).collect(),
            norms: self.norms.as_ref().map(|norms| norms.each_ref().map(Tensor::view)),
        }
    }
}
