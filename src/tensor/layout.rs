//! Where a tensor's elements lie in a buffer.

use std::ops::Range;

use super::Element;
use crate::error::{Error, Result};

/// An element type, a shape of up to four axes, strides and an offset, all counted in elements.
///
/// Missing leading axes count as 1. Any strides work. Kernels are fastest where they can read four
/// elements at once: the last stride is 1, and the last length, the other strides and the offset are
/// multiples of 4.
///
/// ```
/// use wgpu_attention::{Element, Layout};
///
/// // The keys within a fused projection [batch, tokens, 3 × 512], as 8 heads of 64.
/// let qkv = Layout::new(Element::F16, [2, 100, 1536]);
/// let keys = qkv.narrow(2, 512..1024)?.split_heads(8)?;
/// assert_eq!(keys.shape(), [2, 8, 100, 64]);
/// assert_eq!(keys.strides(), [153_600, 64, 1536, 1]);
/// # Ok::<(), wgpu_attention::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Layout {
    element: Element,
    rank: usize,
    /// Padded at the front to four axes, as `strides` is.
    shape: [usize; 4],
    strides: [usize; 4],
    offset: usize,
}

/// A range on each padded axis of a layout. `None` keeps the whole axis.
pub(crate) type Window = [Option<Range<usize>>; 4];

impl Layout {
    /// A contiguous row-major tensor at the start of its buffer.
    pub fn new<const RANK: usize>(element: Element, shape: [usize; RANK]) -> Self {
        const { assert!(RANK <= 4, "a tensor has at most four axes: fold the leading ones into one") };
        Self::contiguous(element, RANK, padded(&shape, 1))
    }

    /// A tensor with the given strides, at the start of its buffer.
    pub fn strided<const RANK: usize>(
        element: Element,
        shape: [usize; RANK],
        strides: [usize; RANK],
    ) -> Self {
        Self { strides: padded(&strides, 0), ..Self::new(element, shape) }
    }

    /// As [`new`](Self::new), for a rank that is known only at run time.
    pub fn from_shape(element: Element, shape: &[usize]) -> Result<Self> {
        if shape.len() > 4 {
            return Err(too_many_axes("a tensor", shape));
        }
        Ok(Self::contiguous(element, shape.len(), padded(shape, 1)))
    }

    fn contiguous(element: Element, rank: usize, shape: [usize; 4]) -> Self {
        let mut strides = [1_usize; 4];
        for axis in (0..3).rev() {
            // A size that saturates is refused when the layout meets a buffer.
            strides[axis] = strides[axis + 1].saturating_mul(shape[axis + 1]);
        }
        Self { element, rank, shape, strides, offset: 0 }
    }

    /// The same tensor, starting `offset` elements into its buffer.
    #[must_use]
    pub fn with_offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// The part of the tensor within `range` on one axis.
    pub fn narrow(mut self, axis: usize, range: Range<usize>) -> Result<Self> {
        let axis = self.padded_axis(axis)?;
        if range.start > range.end || range.end > self.shape[axis] {
            let expected = format!("a range within 0..{}", self.shape[axis]);
            return Err(Error::value("range", expected, format!("{range:?}")));
        }
        self.offset = self.offset.saturating_add(range.start.saturating_mul(self.strides[axis]));
        self.shape[axis] = range.len();
        Ok(self)
    }

    /// The tensor with two axes exchanged, as from `[B, L, H, D]` to `[B, H, L, D]`.
    pub fn swap_axes(self, first: usize, second: usize) -> Result<Self> {
        Ok(self.swapped(self.padded_axis(first)?, self.padded_axis(second)?))
    }

    /// Views `[B, L, heads × D]` as `[B, heads, L, D]`.
    pub fn split_heads(self, heads: usize) -> Result<Self> {
        let [outer, batch, length, width] = self.shape;
        let [_, batch_stride, row_stride, stride] = self.strides;
        if outer != 1 || heads == 0 || width % heads != 0 {
            let expected = format!("[batch, length, a multiple of {heads}]");
            return Err(Error::shape(
                "the tensor to split",
                expected,
                format!("{:?}", self.shape()),
            ));
        }
        let size = width / heads;
        Ok(Self {
            rank: 4,
            shape: [batch, heads, length, size],
            strides: [batch_stride, size.saturating_mul(stride), row_stride, stride],
            ..self
        })
    }

    /// The element type.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape[4 - self.rank..]
    }

    /// The distance in elements between neighbours on each axis.
    pub fn strides(&self) -> &[usize] {
        &self.strides[4 - self.rank..]
    }

    /// The index of the first element in the buffer.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The least size in bytes of a buffer that holds the tensor: a multiple of 4, since shaders
    /// read whole words. It saturates where the size overflows.
    pub fn buffer_size(&self) -> u64 {
        if self.is_empty() {
            return 0;
        }
        let elements = (self.offset as u64).saturating_add(self.span());
        let bytes = elements.saturating_mul(self.element.size() as u64);
        bytes.checked_next_multiple_of(4).unwrap_or(u64::MAX)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The shape, padded at the front to four axes.
    pub(crate) fn dims(&self) -> [usize; 4] {
        self.shape
    }

    /// The strides of all four axes, 0 on axes of length 1 so that they broadcast.
    pub(crate) fn broadcast_strides(&self) -> [usize; 4] {
        std::array::from_fn(|axis| if self.shape[axis] > 1 { self.strides[axis] } else { 0 })
    }

    /// The number of elements from the first to the last, gaps included.
    pub(crate) fn span(&self) -> u64 {
        if self.is_empty() {
            return 0;
        }
        self.shape.iter().zip(self.strides).fold(1, |span: u64, (&length, stride)| {
            span.saturating_add((length as u64 - 1).saturating_mul(stride as u64))
        })
    }

    /// The part within a range on each padded axis. Axes of length 1 broadcast, so they stay whole.
    pub(crate) fn window(mut self, ranges: Window) -> Self {
        for (axis, range) in ranges.into_iter().enumerate() {
            if let Some(range) = range.filter(|_| self.shape[axis] != 1) {
                self.offset =
                    self.offset.saturating_add(range.start.saturating_mul(self.strides[axis]));
                self.shape[axis] = range.len();
            }
        }
        self
    }

    /// The tensor with a shorter last axis, and the same strides.
    pub(crate) fn with_columns(mut self, columns: usize) -> Self {
        self.shape[3] = columns;
        self
    }

    /// Every `step`th index of a padded axis, from `first`.
    pub(crate) fn stepped(mut self, axis: usize, first: usize, step: usize) -> Self {
        self.offset += first * self.strides[axis];
        (self.shape[axis], self.strides[axis]) =
            ((self.shape[axis] - first).div_ceil(step), self.strides[axis] * step);
        self
    }

    /// The tensor with more or fewer leading axes of length 1.
    pub(crate) fn with_rank(self, rank: usize) -> Self {
        Self { rank, ..self }
    }

    /// The same places, as another element of the same size.
    pub(crate) fn reinterpreted(&self, element: Element) -> Self {
        Self { element, ..*self }
    }

    /// The tensor with two padded axes exchanged.
    pub(crate) fn swapped(mut self, first: usize, second: usize) -> Self {
        self.rank = self.rank.max(4 - first.min(second));
        self.shape.swap(first, second);
        self.strides.swap(first, second);
        self
    }

    /// The greatest length of a padded axis at which the tensor spans at most `bytes`, or else 1.
    pub(crate) fn fitting_length(&self, axis: usize, bytes: u64) -> usize {
        let mut one = self.with_offset(0);
        one.shape[axis] = 1;
        let stride =
            (self.broadcast_strides()[axis] as u64).saturating_mul(self.element.size() as u64);
        let more = (bytes / 4 * 4).saturating_sub(one.buffer_size()).checked_div(stride);
        more.and_then(|more| usize::try_from(more + 1).ok()).unwrap_or(usize::MAX)
    }

    /// The tensor with a last axis of length 1 added. Of four axes, the first has length 1 and is dropped.
    pub(crate) fn as_column(self) -> Self {
        let ([_, a, b, c], [_, d, e, f]) = (self.shape, self.strides);
        Self { rank: (self.rank + 1).min(4), shape: [a, b, c, 1], strides: [d, e, f, 1], ..self }
    }

    fn padded_axis(&self, axis: usize) -> Result<usize> {
        if axis >= self.rank {
            return Err(Error::value("axis", format!("less than {}", self.rank), axis));
        }
        Ok(axis + 4 - self.rank)
    }
}

impl AsRef<Layout> for Layout {
    fn as_ref(&self) -> &Layout {
        self
    }
}

impl std::fmt::Debug for Layout {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (element, shape, strides) = (self.element, self.shape(), self.strides());
        write!(formatter, "{element} {shape:?} with strides {strides:?} at {}", self.offset)
    }
}

/// The refusal of a shape of more than four axes.
pub(crate) fn too_many_axes(name: impl std::fmt::Display, shape: &[usize]) -> Error {
    let (leading, kept) = shape.split_at(shape.len().saturating_sub(3));
    let batch = leading.iter().copied().fold(1, usize::saturating_mul);
    let folded = [&[batch], kept].concat();
    let expected = format!("at most four axes (fold the leading ones into one, as {folded:?})");
    Error::shape(name, expected, format!("{shape:?}"))
}

fn padded(values: &[usize], fill: usize) -> [usize; 4] {
    let mut all = [fill; 4];
    all[4 - values.len()..].copy_from_slice(values);
    all
}
