//! Tensors in host memory, for the ndarray calls and the reference.

use std::ops::Range;

use half::{bf16, f16};
use ndarray::{
    Array, ArrayBase, ArrayD, ArrayView, ArrayViewD, Axis, CowArray, Data, Dimension, IxDyn,
};

use super::{Element, Layout, exact_float, too_many_axes};
use crate::error::{Error, Result};

/// An ndarray of `f32`, `f16`, `bf16`, `i32`, `u32`, `i8` or `bool`, with any strides. Make one with `into`.
///
/// Borrowed `f32` arrays are not copied. The element type is kept on the device.
#[derive(Clone, Debug)]
pub struct HostTensor<'a> {
    values: CowArray<'a, f32, IxDyn>,
    /// The same values, where f32 may not hold them.
    integers: Option<CowArray<'a, i64, IxDyn>>,
    element: Element,
}

impl HostTensor<'_> {
    /// The tensor rounded to another element type.
    ///
    /// 32-bit integers are never changed into other numbers. One that a type of floats cannot hold
    /// becomes NaN, and one that a type of integers cannot hold has the tensor refused where it is used.
    #[must_use]
    pub fn cast(&self, element: Element) -> HostTensor<'static> {
        let mut bytes = Vec::with_capacity(4);
        let mut rounded = |value: f32| {
            bytes.clear();
            element.write(value, &mut bytes);
            element.read(&bytes)
        };
        match (&self.integers, element.integer_range()) {
            (Some(integers), Some(_)) => HostTensor::of_integers(integers.to_owned(), element),
            (Some(_), None) => {
                let exact = |value| if rounded(value) == value { value } else { f32::NAN };
                HostTensor::new(self.values.mapv(exact), element)
            }
            (None, Some(range)) if element.is_wide_integer() => {
                let whole = |value| (value as i64).clamp(*range.start(), *range.end());
                HostTensor::of_integers(self.values.mapv(whole), element)
            }
            (None, _) => HostTensor::new(self.values.mapv(rounded), element),
        }
    }

    /// `values` are all exact in `element`.
    pub(crate) fn new(values: ArrayD<f32>, element: Element) -> Self {
        Self { values: values.into(), integers: None, element }
    }

    fn of_integers(integers: ArrayD<i64>, element: Element) -> Self {
        let values = integers.mapv(|integer| exact_float(integer).unwrap_or(f32::NAN));
        Self { values: values.into(), integers: Some(integers.into()), element }
    }

    /// The values, widened to `f32`. An integer that this would round is NaN.
    pub fn values(&self) -> ArrayViewD<'_, f32> {
        self.values.view()
    }

    /// The exact values of an `I32` or `U32` tensor.
    pub fn integers(&self) -> Option<ArrayViewD<'_, i64>> {
        let integers = self.integers.as_ref().filter(|_| self.element.is_wide_integer());
        integers.map(|integers| integers.view())
    }

    /// The element type.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The part within `range` on an axis of length `full`, counted from the last. An axis that is
    /// absent or broadcast stays as it is.
    pub(crate) fn narrowed(
        &self,
        from_last: Option<usize>,
        range: &Range<usize>,
        full: usize,
    ) -> HostTensor<'_> {
        let mut values = self.values();
        let mut integers = self.integers.as_ref().map(|integers| integers.view());
        let axis = from_last.and_then(|from_last| values.ndim().checked_sub(from_last + 1));
        if let Some(axis) = axis.filter(|&axis| values.shape()[axis] == full) {
            values.slice_axis_inplace(Axis(axis), range.clone().into());
            if let Some(integers) = &mut integers {
                integers.slice_axis_inplace(Axis(axis), range.clone().into());
            }
        }
        HostTensor {
            values: values.into(),
            integers: integers.map(Into::into),
            element: self.element,
        }
    }

    /// The layout that the tensor gets on a device.
    pub(crate) fn layout(&self, name: impl std::fmt::Display) -> Result<Layout> {
        if let (Some(integers), Some(range)) = (&self.integers, self.element.integer_range())
            && let Some(stray) = integers.iter().find(|integer| !range.contains(integer))
        {
            return Err(Error::value(name, format!("integers that fit {}", self.element), stray));
        }
        let shape = self.values.shape();
        Layout::from_shape(self.element, shape).map_err(|_| too_many_axes(name, shape))
    }
}

impl<'a, D: Dimension> From<ArrayView<'a, f32, D>> for HostTensor<'a> {
    fn from(array: ArrayView<'a, f32, D>) -> Self {
        Self { values: array.into_dyn().into(), integers: None, element: Element::F32 }
    }
}

impl<D: Dimension> From<Array<f32, D>> for HostTensor<'_> {
    fn from(array: Array<f32, D>) -> Self {
        Self::new(array.into_dyn(), Element::F32)
    }
}

impl<'a> From<&'a HostTensor<'_>> for HostTensor<'a> {
    fn from(tensor: &'a HostTensor<'_>) -> Self {
        let integers = tensor.integers.as_ref().map(|integers| integers.view().into());
        Self { values: tensor.values().into(), integers, element: tensor.element }
    }
}

impl<'a, S, D> From<&'a ArrayBase<S, D>> for HostTensor<'a>
where
    S: Data,
    D: Dimension,
    ArrayView<'a, S::Elem, D>: Into<Self>,
{
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

macro_rules! widened {
    ($make:ident: $($source:ty => $element:ident),*) => {$(
        impl<D: Dimension> From<ArrayView<'_, $source, D>> for HostTensor<'_> {
            fn from(array: ArrayView<'_, $source, D>) -> Self {
                Self::$make(array.mapv(Into::into).into_dyn(), Element::$element)
            }
        }

        impl<D: Dimension> From<Array<$source, D>> for HostTensor<'_> {
            fn from(array: Array<$source, D>) -> Self {
                array.view().into()
            }
        }
    )*};
}

widened!(new: f16 => F16, bf16 => BF16, bool => U8, i8 => I8);
widened!(of_integers: i32 => I32, u32 => U32);
