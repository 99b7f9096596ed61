//! Weights on the device.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Engine, Runner, Tensor};
use crate::error::Result;
use crate::layer::{Biases, Layer, Projection, WeightNames};
use crate::tensor::{Checkpoint, Storing};
use crate::{layer, ops};

impl<R: Runner> Engine<R> {
    /// Copies a checkpoint's tensor, which must have this shape, to the device. Half precision stays
    /// half, and f64 becomes f32.
    pub fn load(
        &self,
        checkpoint: &Checkpoint<'_>,
        name: &str,
        shape: &[usize],
    ) -> Result<Tensor<R>> {
        self.0.load(checkpoint, name, shape).map(Tensor::of)
    }
}

/// The weight `[outputs, inputs]` of a [`Linear`](super::Linear), and its optional bias `[outputs]`.
/// It is a handle: clones share the buffers.
#[derive(Clone, Debug)]
pub struct LinearWeights<R>(pub(super) ops::LinearWeights, PhantomData<R>);

impl<R: Runner> LinearWeights<R> {
    /// Takes a view of the application's buffer, or an array from [`Engine::upload`].
    pub fn new(weight: impl Into<Tensor<R>>) -> Self {
        Self::of(ops::LinearWeights::new(weight.into().0))
    }

    /// Adds a bias.
    #[must_use]
    pub fn with_bias(self, bias: impl Into<Tensor<R>>) -> Self {
        Self::of(ops::LinearWeights { bias: Some(bias.into().0), ..self.0 })
    }

    /// Loads `<module>.weight` of shape `[outputs, inputs]`, and `<module>.bias` if it `has_bias`.
    /// A bias that is absent against that, or present against it, is an error.
    pub fn load(
        engine: &Engine<R>,
        checkpoint: &Checkpoint<'_>,
        module: &str,
        shape: [usize; 2],
        has_bias: bool,
    ) -> Result<Self> {
        ops::LinearWeights::load(
            &engine.0,
            checkpoint,
            (module, shape),
            has_bias,
            Storing::default(),
        )
        .map(Self::of)
    }

    /// The weight, `[outputs, inputs]`. Plans read its buffer each time they run, so an optimiser
    /// can update it in place. The parts of a packed projection are views of one buffer.
    pub fn weight(&self) -> Tensor<R> {
        Tensor::of(self.0.weight.clone())
    }

    /// The bias, `[outputs]`, if there is one.
    pub fn bias(&self) -> Option<Tensor<R>> {
        self.0.bias.clone().map(Tensor::of)
    }

    /// A view of the weights of some outputs, such as the keys' within a packed projection.
    pub fn outputs(&self, range: Range<usize>) -> Result<Self> {
        self.0.outputs(range).map(Self::of)
    }

    fn of(views: ops::LinearWeights) -> Self {
        Self(views, PhantomData)
    }
}

/// The weights of a [`Layer`]'s projections. It is a handle: clones share the buffers.
#[derive(Clone, Debug)]
pub struct LayerWeights<R> {
    /// In the order of [`Projection`].
    projections: Vec<LinearWeights<R>>,
    norms: Option<[Tensor<R>; 2]>,
}

impl<R: Runner> LayerWeights<R> {
    /// The four projections that every layer has.
    pub fn new(
        query: LinearWeights<R>,
        key: LinearWeights<R>,
        value: LinearWeights<R>,
        output: LinearWeights<R>,
    ) -> Self {
        Self { projections: vec![query, key, value, output], norms: None }
    }

    /// For a layer whose projections are the caller's own, in [`LayerCall::projected`](super::LayerCall::projected).
    /// It may still have [norms](Self::with_norms).
    pub fn without_projections() -> Self {
        Self { projections: Vec::new(), norms: None }
    }

    /// Adds Longformer's global projections.
    #[must_use]
    pub fn with_global(
        mut self,
        query: LinearWeights<R>,
        key: LinearWeights<R>,
        value: LinearWeights<R>,
    ) -> Self {
        self.projections.truncate(Projection::QueryGlobal as usize);
        self.projections.extend([query, key, value]);
        self
    }

    /// Adds the weights of a [norm of queries and keys](Layer::query_key_norm), each `[head_size]`.
    #[must_use]
    pub fn with_norms(self, query: impl Into<Tensor<R>>, key: impl Into<Tensor<R>>) -> Self {
        Self { norms: Some([query.into(), key.into()]), ..self }
    }

    /// Loads the projections that a layer needs, and checks their shapes.
    ///
    /// It is strict. A bias that `biases` does not foresee is an error, as is an absent one, and any
    /// other tensor beside the projections that is not [left out](WeightNames::leaving_out).
    pub fn load(
        engine: &Engine<R>,
        layer: &Layer,
        checkpoint: &Checkpoint<'_>,
        names: &WeightNames,
        biases: Biases<'_>,
    ) -> Result<Self> {
        let loaded = layer::LayerWeights::load(&engine.0, layer, checkpoint, names, biases)?;
        Ok(Self {
            projections: loaded.projections.into_iter().map(LinearWeights::of).collect(),
            norms: loaded.norms.map(|norms| norms.map(Tensor::of)),
        })
    }

    /// The weights of one projection, if there are any.
    pub fn get(&self, projection: Projection) -> Option<&LinearWeights<R>> {
        self.projections.get(projection as usize)
    }

    pub(super) fn views(&self) -> layer::LayerWeights {
        layer::LayerWeights {
            projections: self.projections.iter().map(|weights| weights.0.clone()).collect(),
            norms: self.norms.as_ref().map(|norms| norms.each_ref().map(Tensor::view)),
        }
    }
}
