//! Cuts work into blocks whose tensors each fit one binding.

use std::ops::Range;

use crate::tensor::Layout;

/// For each padded axis of a tensor, the axis of the work that it runs over, if it can be cut.
pub(crate) type Mapping = [Option<usize>; 4];

/// For a tensor whose axes are the first four of the work.
pub(crate) const ALL_AXES: Mapping = [Some(0), Some(1), Some(2), Some(3)];
/// For a tensor whose three outer axes are the first three of the work, and whose rows stay whole.
pub(crate) const ROW_AXES: Mapping = [Some(0), Some(1), Some(2), None];

/// A range on each axis of the work.
#[derive(Clone, Debug)]
pub(crate) struct Block<const AXES: usize>(pub(crate) [Range<usize>; AXES]);

impl<const AXES: usize> Block<AXES> {
    /// The blocks of at most `lengths` that cover `whole`, with the last axis changing fastest.
    pub(crate) fn all(whole: [usize; AXES], lengths: [usize; AXES]) -> impl Iterator<Item = Self> {
        let counts: [_; AXES] =
            std::array::from_fn(|axis| whole[axis].div_ceil(lengths[axis].max(1)));
        (0..counts.iter().product()).map(move |mut index: usize| {
            let mut ranges = [const { 0..0 }; AXES];
            for axis in (0..AXES).rev() {
                let start = index % counts[axis] * lengths[axis];
                ranges[axis] = start..whole[axis].min(start + lengths[axis]);
                index /= counts[axis];
            }
            Self(ranges)
        })
    }

    /// The block's part of a tensor.
    pub(crate) fn of(&self, layout: &Layout, mapping: Mapping) -> Layout {
        layout.window(mapping.map(|axis| axis.map(|axis| self.0[axis].clone())))
    }

    pub(crate) fn lengths(&self) -> [usize; AXES] {
        self.0.each_ref().map(Range::len)
    }
}

/// Halves `lengths` until a block of them spans at most `bytes` of each tensor. A tensor that is
/// too large with nothing left to cut is left for its dispatch to refuse.
pub(crate) fn fitting_lengths<const AXES: usize>(
    mut lengths: [usize; AXES],
    tensors: &[(Layout, Mapping)],
    bytes: u64,
) -> [usize; AXES] {
    for (layout, mapping) in tensors {
        while let Some(axis) = widest_axis(&Block(lengths.map(|n| 0..n)), layout, *mapping, bytes) {
            lengths[axis] = first_half(lengths[axis]);
        }
    }
    lengths
}

/// The axis of the work that does most to make a tensor's part larger than `bytes`.
fn widest_axis<const AXES: usize>(
    block: &Block<AXES>,
    layout: &Layout,
    mapping: Mapping,
    bytes: u64,
) -> Option<usize> {
    let part = block.of(layout, mapping).with_offset(0);
    if part.buffer_size() <= bytes {
        return None;
    }
    let (lengths, strides) = (part.dims(), part.broadcast_strides());
    let cuttable = (0..4).filter(|&axis| mapping[axis].is_some() && strides[axis] > 0);
    mapping[cuttable.max_by_key(|&axis| (lengths[axis] - 1) as u128 * strides[axis] as u128)?]
}

/// About half of a length of at least 2. Where it can be, it keeps tiles or at least quads whole.
fn first_half(length: usize) -> usize {
    let unit = [64, 4].into_iter().find(|&unit| length > unit).unwrap_or(1);
    length.div_ceil(2).next_multiple_of(unit).min((length - 1) / unit * unit)
}

/// A range in pieces of at most `length`.
pub(crate) fn pieces(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(length.max(1)).map(move |start| start..end.min(start.saturating_add(length)))
}
