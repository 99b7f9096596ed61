//! The rule by which an output matches the expected one.

use std::fmt;

use ndarray::{ArrayView, Dimension};

/// How far an output is from the expected one, and how far it may be.
///
/// They match when both are finite and `max|output - expected| <= tolerance * max(1, max|expected|)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Difference {
    error: f64,
    allowed: f64,
}

impl Difference {
    /// Compares two arrays. Arrays of different shapes do not match.
    pub fn between<A, B, D>(
        output: ArrayView<A, D>,
        expected: ArrayView<B, D>,
        tolerance: f64,
    ) -> Self
    where
        A: Copy + Into<f64>,
        B: Copy + Into<f64>,
        D: Dimension,
    {
        let mut error = if output.shape() == expected.shape() { 0.0 } else { f64::INFINITY };
        let mut magnitude = 1.0_f64;
        for (&found, &wanted) in output.iter().zip(&expected) {
            let (found, wanted): (f64, f64) = (found.into(), wanted.into());
            if found.is_finite() && wanted.is_finite() {
                error = error.max((found - wanted).abs());
                magnitude = magnitude.max(wanted.abs());
            } else {
                error = f64::INFINITY;
            }
        }
        Self { error, allowed: tolerance * magnitude }
    }

    /// The largest absolute difference. It is infinite where either array holds NaN or infinity.
    pub fn error(&self) -> f64 {
        self.error
    }

    /// The largest error that still matches.
    pub fn allowed(&self) -> f64 {
        self.allowed
    }

    /// Whether the output matches.
    pub fn matches(&self) -> bool {
        self.error.is_finite() && self.error <= self.allowed
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.error.is_finite() {
            write!(formatter, "error {:.1e}, with {:.1e} allowed", self.error, self.allowed)
        } else {
            formatter.write_str("NaN, infinity or a missing value in one of the two")
        }
    }
}
