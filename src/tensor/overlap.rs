//! Whether views share memory. Exact answers are costly, so a doubt counts as a yes.

use std::ops::Range;

use super::Layout;

impl Layout {
    /// Whether two indices may lead to one element.
    pub(crate) fn may_repeat_elements(&self) -> bool {
        let mut axes: Vec<_> = self.byte_axes().collect();
        axes.sort_unstable();
        let mut span = self.element().size() as u128;
        let mut axes_clear = axes.into_iter().map(|(stride, last)| {
            let is_clear = stride >= span;
            span = span.saturating_add(stride.saturating_mul(last));
            is_clear
        });
        !self.is_empty() && axes_clear.any(|is_clear| !is_clear)
    }

    /// Whether two views that fit one buffer may share a byte.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        // Views that interleave, as column blocks of one matrix do, are apart modulo a stride.
        let mut periods = self.byte_axes().map(|(stride, _)| stride).chain([u128::MAX]);
        let are_apart =
            periods.any(|period| match (self.footprint(period), other.footprint(period)) {
                (Some(own), Some(others)) => own.end <= others.start || others.end <= own.start,
                _ => false,
            });
        !(self.is_empty() || other.is_empty() || are_apart)
    }

    /// The range of the view's byte addresses modulo `period`, unless it wraps round.
    fn footprint(&self, period: u128) -> Option<Range<u128>> {
        let size = self.element().size() as u128;
        let start = (self.offset() as u128 * size).checked_rem(period)?;
        let extents = self.byte_axes().map(|(stride, last)| (stride % period).saturating_mul(last));
        let end = extents.fold(start + size, u128::saturating_add);
        (end <= period).then_some(start..end)
    }

    /// The stride in bytes and the last index of each axis that has several elements.
    fn byte_axes(&self) -> impl Iterator<Item = (u128, u128)> + use<> {
        let size = self.element().size() as u128;
        let axes =
            self.dims().into_iter().zip(self.broadcast_strides()).filter(|&(length, _)| length > 1);
        axes.map(move |(length, stride)| (stride as u128 * size, length as u128 - 1))
    }
}
