//! The gradients of the inputs, while their terms are being added up.

use std::collections::BTreeMap;
use std::iter::repeat;

use ndarray::{Array4, ArrayD, ArrayView1, Axis};

use super::operand::{Entry, Operand, Vector};
use crate::error::Result;
use crate::spec::{Arrays, Gradients, Input};
use crate::tensor::collect_array;

/// What is added for an input that is not wanted is left out.
pub(super) struct Sums(BTreeMap<Input, Array4<f64>>);

impl Sums {
    pub(super) fn zeros(arrays: &Arrays, wanted: &[Input]) -> Result<Self> {
        let zeros = |&input: &Input| {
            let shape = Operand::new(input, arrays.wanted(input)?)?.shape();
            Ok((input, collect_array(input.gradient_name(), shape, repeat(0.0))?))
        };
        wanted.iter().map(zeros).collect::<Result<_>>().map(Self)
    }

    pub(super) fn add(&mut self, to: Entry, term: f64) {
        if let Some(sums) = self.0.get_mut(&to.input) {
            sums[to.index] += term;
        }
    }

    /// Adds `factor * terms` to the gradient of a vector.
    pub(super) fn add_scaled(&mut self, to: Vector, factor: f64, terms: ArrayView1<f32>) {
        let Some(sums) = self.0.get_mut(&to.input) else { return };
        let [item, head, row] = to.index;
        let mut sums = sums.index_axis_mut(Axis(0), item).index_axis_move(Axis(0), head);
        sums.row_mut(row).zip_mut_with(&terms, |sum, &term| *sum += factor * f64::from(term));
    }

    /// Drops the leading axes that an input lacks.
    pub(super) fn into_gradients(self, arrays: &Arrays) -> Gradients<ArrayD<f64>> {
        self.0.into_iter().fold(Gradients::new(), |gradients, (input, sums)| {
            let mut sums = sums.into_dyn();
            while sums.ndim() > arrays.required(input).values().ndim() {
                sums.index_axis_inplace(Axis(0), 0);
            }
            gradients.with(input, sums)
        })
    }
}
