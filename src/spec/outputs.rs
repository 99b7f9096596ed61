//! What comes out of a call.

use ndarray::{Array3, Array4};

use crate::error::{Error, Result};

/// Where a call writes, as layouts or device tensors.
#[derive(Clone, Debug)]
pub struct Outputs<T> {
    pub(crate) output: T,
    pub(crate) lse: Option<T>,
    pub(crate) statistics: Option<T>,
    pub(crate) weights: Option<T>,
}

impl<T> Outputs<T> {
    /// The attended values, `[B, H, Lq, Dv]`, in any float type.
    pub fn new(output: T) -> Self {
        Self { output, lse: None, statistics: None, weights: None }
    }

    /// Also writes the natural log of each softmax denominator, sink included: f32 `[B, H, Lq]`.
    /// Where the denominator is empty it is at or below -1e30.
    #[must_use]
    pub fn with_lse(self, lse: T) -> Self {
        Self { lse: Some(lse), ..self }
    }

    /// Also writes each softmax denominator, sink included, as a peak and a sum: f32 `[B, H, Lq, 2]`.
    ///
    /// The denominator is `sum * exp(peak)`, and the peak is near the row's highest score. Unlike
    /// `lse`, this keeps its precision where all of a row's scores are far from 0. Merging and the
    /// backward pass need it.
    /// Where the denominator is empty, the peak is at or below -1e30 and the sum is 0.
    #[must_use]
    pub fn with_statistics(self, statistics: T) -> Self {
        Self { statistics: Some(statistics), ..self }
    }

    /// Also writes the weights, f32 `[B, H, Lq, Lk]`. Only the staged kernel can.
    #[must_use]
    pub fn with_weights(self, weights: T) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// The attended values.
    pub fn output(&self) -> &T {
        &self.output
    }

    /// The log-sum-exp, if it was asked for.
    pub fn lse(&self) -> Option<&T> {
        self.lse.as_ref()
    }

    /// The peaks and sums, if they were asked for.
    pub fn statistics(&self) -> Option<&T> {
        self.statistics.as_ref()
    }

    /// The weights, if they were asked for.
    pub fn weights(&self) -> Option<&T> {
        self.weights.as_ref()
    }

    pub(crate) fn map<U>(&self, convert: impl Fn(&T) -> U) -> Outputs<U> {
        Outputs {
            output: convert(&self.output),
            lse: self.lse().map(&convert),
            statistics: self.statistics().map(&convert),
            weights: self.weights().map(&convert),
        }
    }

    pub(crate) fn all(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.named().map(|(_, tensor)| tensor.clone()).collect()
    }

    /// For merging and the backward pass. `name` is theirs in the error.
    pub(crate) fn needed_statistics(&self, name: &str) -> Result<&T> {
        let expected = "those that attention writes through Outputs::with_statistics";
        self.statistics().ok_or_else(|| Error::presence(name, expected, "none"))
    }

    /// Every output with its name in error messages.
    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, &T)> {
        [
            ("output", Some(&self.output)),
            ("lse", self.lse()),
            ("statistics", self.statistics()),
            ("weights", self.weights()),
        ]
        .into_iter()
        .filter_map(|(name, tensor)| Some((name, tensor?)))
    }
}

/// A call's results in host memory: `f32` from a device, `f64` from the reference.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attended<F = f32> {
    /// The attended values, `[B, H, Lq, Dv]`. A row with no visible key is zero.
    pub output: Array4<F>,
    /// The natural log of each softmax denominator, sink included, `[B, H, Lq]`.
    /// Where the denominator is empty it is at or below -1e30.
    pub lse: Array3<F>,
    /// The weights, `[B, H, Lq, Lk]`, if they were asked for.
    pub weights: Option<Array4<F>>,
}
