//! Reads tensors whose leading axes may be missing, and whose axes of length 1 broadcast.

use ndarray::{ArrayView1, ArrayView2, ArrayView4, Axis};

use crate::error::Result;
use crate::spec::Input;
use crate::tensor::{HostTensor, too_many_axes};

/// An input, seen with four axes.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a>(ArrayView4<'a, f32>);

impl<'a> Operand<'a> {
    pub(super) fn new(input: Input, tensor: &'a HostTensor) -> Result<Self> {
        let mut values = tensor.values();
        while values.ndim() < 4 {
            values.insert_axis_inplace(Axis(0));
        }
        values
            .into_dimensionality()
            .map(Self)
            .map_err(|_| too_many_axes(input, tensor.values().shape()))
    }

    pub(super) fn at(self, index: [usize; 4]) -> f32 {
        self.0[broadcast(self.0.shape(), index)]
    }

    pub(super) fn matrix(self, item: usize, head: usize) -> ArrayView2<'a, f32> {
        let [item, head] = broadcast(self.0.shape(), [item, head]);
        self.0.index_axis_move(Axis(0), item).index_axis_move(Axis(0), head)
    }
}

/// The index with 0 on every axis of length 1.
pub(super) fn broadcast<const N: usize>(shape: &[usize], index: [usize; N]) -> [usize; N] {
    std::array::from_fn(|axis| if shape[axis] == 1 { 0 } else { index[axis] })
}

pub(super) fn dot(left: ArrayView1<f32>, right: ArrayView1<f32>) -> f64 {
    left.iter().zip(right).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}
