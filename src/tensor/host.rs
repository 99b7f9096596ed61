//! Tensors in host memory, for the ndarray calls and the reference.

use std::ops::Range;

use half::{bf16, f16};
use ndarray::{Array, ArrayBase, ArrayView, ArrayViewD, Axis, CowArray, Data, Dimension, IxDyn};

use super::{Element, Layout, too_many_axes};
use crate::error::Result;

/// An ndarray of `f32`, `f16`, `bf16`, `i8` or `bool`, with any strides. Make one with `into`.
///
/// Borrowed `f32` arrays are not copied. The element type is kept on the device.
#[derive(Clone, Debug)]
pub struct HostTensor<'a> {
    values: CowArray<'a, f32, IxDyn>,
    element: Element,
}

impl HostTensor<'_> {
    /// The tensor rounded to another element type.
    #[must_use]
    pub fn cast(&self, element: Element) -> HostTensor<'static> {
        let mut bytes = Vec::with_capacity(4);
        let rounded = self.values.mapv(|value| {
            bytes.clear();
            element.write(value, &mut bytes);
            element.read(&bytes)
        });
        HostTensor { values: rounded.into(), element }
    }

    /// `values` are all exact in `element`.
    pub(crate) fn new(values: ndarray::ArrayD<f32>, element: Element) -> Self {
        Self { values: values.into(), element }
    }

    /// The values, widened to `f32`.
    pub fn values(&self) -> ArrayViewD<'_, f32> {
        self.values.view()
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
        let axis = from_last.and_then(|from_last| values.ndim().checked_sub(from_last + 1));
        if let Some(axis) = axis.filter(|&axis| values.shape()[axis] == full) {
            values.slice_axis_inplace(Axis(axis), range.clone().into());
        }
        HostTensor { values: values.into(), element: self.element }
    }

    /// The layout that the tensor gets on a device.
    pub(crate) fn layout(&self, name: impl std::fmt::Display) -> Result<Layout> {
        let shape = self.values.shape();
        Layout::from_shape(self.element, shape).map_err(|_| too_many_axes(name, shape))
    }
}

impl<'a, D: Dimension> From<ArrayView<'a, f32, D>> for HostTensor<'a> {
    fn from(array: ArrayView<'a, f32, D>) -> Self {
        Self { values: array.into_dyn().into(), element: Element::F32 }
    }
}

impl<D: Dimension> From<Array<f32, D>> for HostTensor<'_> {
    fn from(array: Array<f32, D>) -> Self {
        Self { values: array.into_dyn().into(), element: Element::F32 }
    }
}

impl<'a> From<&'a HostTensor<'_>> for HostTensor<'a> {
    fn from(tensor: &'a HostTensor<'_>) -> Self {
        Self { values: tensor.values().into(), element: tensor.element }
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
    ($($source:ty => $element:ident),*) => {$(
        impl<D: Dimension> From<ArrayView<'_, $source, D>> for HostTensor<'_> {
            fn from(array: ArrayView<'_, $source, D>) -> Self {
                let values = array.mapv(f32::from).into_dyn().into();
                Self { values, element: Element::$element }
            }
        }

        impl<D: Dimension> From<Array<$source, D>> for HostTensor<'_> {
            fn from(array: Array<$source, D>) -> Self {
                array.view().into()
            }
        }
    )*};
}

widened!(f16 => F16, bf16 => BF16, bool => U8, i8 => I8);
