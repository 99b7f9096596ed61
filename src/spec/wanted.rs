//! The gradient that goes into the backward pass of a layer or an operation, and those that come out.

use std::collections::BTreeMap;

use crate::error::{Error, Result};

/// The gradient of an output, and where a backward pass writes the gradients that are wanted. It goes
/// by the names [`LayerGradients`](crate::LayerGradients) and [`OperationGradients`].
///
/// `K` names a tensor, and `T` is `Tensor`, or `Layout` for planning. Each gradient has the shape of
/// its own tensor, and any float type and strides. The pass computes only those that are named here.
#[derive(Clone, Debug)]
#[must_use]
pub struct WantedGradients<K, T> {
    pub(crate) output: T,
    /// With whether the pass adds to what the tensor holds.
    pub(crate) wanted: BTreeMap<K, (T, bool)>,
}

/// The gradients of a linear map or a norm. See [`WantedGradients`].
pub type OperationGradients<T> = WantedGradients<OperationTensor, T>;

/// A tensor of a linear map or a norm, whose gradient can be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum OperationTensor {
    /// What the operation reads.
    Input,
    /// Its weight.
    Weight,
    /// A linear map's bias.
    Bias,
}

impl OperationTensor {
    /// The gradient's name in error messages.
    pub(crate) fn name(self) -> &'static str {
        ["grad_input", "grad_weight", "grad_bias"][self as usize]
    }
}

impl<K: Copy + Ord, T: Clone> WantedGradients<K, T> {
    /// From the gradient of the loss with respect to the output. The input's gradient may be the same view.
    pub fn new(grad_output: &T) -> Self {
        Self { output: grad_output.clone(), wanted: BTreeMap::new() }
    }

    /// Asks for a gradient, which replaces what `tensor` holds.
    pub fn with(mut self, of: K, tensor: &T) -> Self {
        self.wanted.insert(of, (tensor.clone(), false));
        self
    }

    /// Asks for a gradient, which is added to what `tensor` holds.
    pub fn adding_to(mut self, of: K, tensor: &T) -> Self {
        self.wanted.insert(of, (tensor.clone(), true));
        self
    }
}

impl<K: Copy + Ord, T> WantedGradients<K, T> {
    pub(crate) fn wants(&self, of: K) -> bool {
        self.wanted.contains_key(&of)
    }

    pub(crate) fn get(&self, of: K) -> Option<&T> {
        self.wanted.get(&of).map(|(tensor, _)| tensor)
    }

    pub(crate) fn map<U>(&self, convert: impl Fn(&T) -> U) -> WantedGradients<K, U> {
        let wanted = self.wanted.iter().map(|(&of, (tensor, adds))| (of, (convert(tensor), *adds)));
        WantedGradients { output: convert(&self.output), wanted: wanted.collect() }
    }

    /// Refuses any other gradients than the `planned` ones.
    pub(crate) fn check_planned(&self, planned: &[K], name: fn(K) -> &'static str) -> Result<()> {
        if let Some(&of) = planned.iter().find(|&&of| !self.wants(of)) {
            return Err(Error::presence(name(of), "this tensor, as planned", "none"));
        }
        match self.wanted.keys().find(|of| !planned.contains(of)) {
            Some(&of) => Err(Error::presence(name(of), "no such tensor, as planned", "one")),
            None => Ok(()),
        }
    }
}
