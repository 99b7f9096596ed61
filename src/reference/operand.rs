//! Reads tensors whose leading axes may be missing, and whose axes of length 1 broadcast.
//!
//! What is read remembers where it lies, which is where its gradient goes.

use ndarray::{ArrayView1, ArrayView2, ArrayView4, Axis};

use crate::error::Result;
use crate::spec::Input;
use crate::tensor::{HostTensor, too_many_axes};

/// An input, seen with four axes.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    input: Input,
    values: ArrayView4<'a, f32>,
}

/// The last two axes of an input.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    input: Input,
    index: [usize; 2],
    values: ArrayView2<'a, f32>,
}

/// The last axis of an input.
#[derive(Clone, Copy)]
pub(super) struct Vector<'a> {
    pub(super) input: Input,
    pub(super) index: [usize; 3],
    pub(super) values: ArrayView1<'a, f32>,
}

/// One number of an input.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) input: Input,
    pub(super) index: [usize; 4],
    pub(super) value: f32,
}

impl<'a> Operand<'a> {
    pub(super) fn new(input: Input, tensor: &'a HostTensor) -> Result<Self> {
        Ok(Self { input, values: four_axes(input.name(), tensor)? })
    }

    pub(super) fn shape(self) -> [usize; 4] {
        self.values.dim().into()
    }

    pub(super) fn entry(self, index: [usize; 4]) -> Entry {
        let index = broadcast(self.values.shape(), index);
        Entry { input: self.input, index, value: self.values[index] }
    }

    pub(super) fn matrix(self, item: usize, head: usize) -> Matrix<'a> {
        let index @ [item, head] = broadcast(self.values.shape(), [item, head]);
        let values = self.values.index_axis_move(Axis(0), item).index_axis_move(Axis(0), head);
        Matrix { input: self.input, index, values }
    }
}

impl<'a> Matrix<'a> {
    pub(super) fn row(self, row: usize) -> Vector<'a> {
        let Self { input, index: [item, head], values } = self;
        Vector { input, index: [item, head, row], values: values.index_axis_move(Axis(0), row) }
    }
}

pub(super) fn four_axes<'a>(name: &str, tensor: &'a HostTensor) -> Result<ArrayView4<'a, f32>> {
    let mut values = tensor.values();
    while values.ndim() < 4 {
        values.insert_axis_inplace(Axis(0));
    }
    values.into_dimensionality().map_err(|_| too_many_axes(name, tensor.values().shape()))
}

/// The index with 0 on every axis of length 1.
pub(super) fn broadcast<const N: usize>(shape: &[usize], index: [usize; N]) -> [usize; N] {
    std::array::from_fn(|axis| if shape[axis] == 1 { 0 } else { index[axis] })
}

pub(super) fn dot(left: ArrayView1<f32>, right: ArrayView1<f32>) -> f64 {
    left.iter().zip(right).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}
