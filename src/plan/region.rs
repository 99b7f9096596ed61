//! Cuts a call into regions whose tensors each fit one binding.

use std::ops::Range;

use crate::{Input, Layout, Shape};

/// What one axis of a tensor runs over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Axis {
    Item,
    Head,
    KeyHead,
    Row,
    Key,
    /// Never cut.
    Whole,
}

/// The axes of a tensor, padded at the front to four.
pub(crate) type Axes = [Axis; 4];

impl Input {
    pub(crate) fn axes(self) -> Axes {
        use Axis::{Head, Item, Key, KeyHead, Row, Whole};
        match self {
            Self::Q | Self::QGlobal => [Item, Head, Row, Whole],
            Self::K | Self::V | Self::KGlobal | Self::VGlobal => [Item, KeyHead, Key, Whole],
            Self::Bias => [Item, Head, Row, Key],
            Self::KeyMask => [Whole, Whole, Item, Key],
            Self::QueryMask => [Whole, Whole, Item, Row],
            Self::Sinks | Self::T5Table => [Whole, Whole, Whole, Head],
            Self::ShawKeys | Self::ShawValues | Self::XlKeys => [Whole, Head, Whole, Whole],
            Self::XlContentBias | Self::XlPositionBias => [Whole, Whole, Head, Whole],
        }
    }
}

/// A box of batch items, heads and rows, whose keys are bound a chunk at a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) items: Range<usize>,
    pub(crate) key_heads: Range<usize>,
    /// The heads within each key head's group. All of them, unless there is one key head.
    pub(crate) members: Range<usize>,
    /// Counted as the tensors count them.
    pub(crate) rows: Range<usize>,
    pub(crate) chunk_length: usize,
    group: usize,
    keys: usize,
}

impl Region {
    pub(crate) fn whole(shape: &Shape, rows: usize) -> Self {
        Self {
            items: 0..shape.batch,
            key_heads: 0..shape.key_heads,
            members: 0..shape.group(),
            rows: 0..rows,
            chunk_length: shape.keys.max(1),
            group: shape.group(),
            keys: shape.keys,
        }
    }

    pub(crate) fn heads(&self) -> Range<usize> {
        let first = self.key_heads.start * self.group + self.members.start;
        first..first + self.key_heads.len() * self.members.len()
    }

    /// The (item, head, row) triples in the region.
    pub(crate) fn records(&self) -> u64 {
        let lengths = [self.items.len(), self.heads().len(), self.rows.len()];
        lengths.into_iter().fold(1, |product: u64, length| product.saturating_mul(length as u64))
    }

    pub(crate) fn chunks(&self) -> usize {
        self.keys.div_ceil(self.chunk_length)
    }

    /// The key slots of one chunk.
    pub(crate) fn chunk(&self, chunk: usize) -> Range<usize> {
        chunk * self.chunk_length..((chunk + 1) * self.chunk_length).min(self.keys)
    }

    /// The part of a tensor that lies in the region and in the slots `keys`.
    pub(crate) fn narrow(&self, layout: &Layout, axes: Axes, keys: &Range<usize>) -> Layout {
        layout.window(axes.map(|axis| match axis {
            Axis::Item => Some(self.items.clone()),
            Axis::Head => Some(self.heads()),
            Axis::KeyHead => Some(self.key_heads.clone()),
            Axis::Row => Some(self.rows.clone()),
            Axis::Key => Some(keys.clone()),
            Axis::Whole => None,
        }))
    }

    /// The axis that does most to make a tensor larger than `limit` bytes, if it is and one does.
    pub(crate) fn oversized_axis(&self, layout: &Layout, axes: Axes, limit: u64) -> Option<Axis> {
        let part = self.narrow(layout, axes, &self.chunk(0));
        if part.with_offset(0).buffer_size() <= limit {
            return None;
        }
        let (lengths, steps) = (part.dims(), part.steps());
        let cuttable = (0..4).filter(|&axis| axes[axis] != Axis::Whole && steps[axis] > 0);
        let widest = cuttable.max_by_key(|&axis| (lengths[axis] - 1) as u128 * steps[axis] as u128);
        widest.map(|axis| axes[axis])
    }

    /// The axis to cut for less scratch memory. Rows come first, since all heads and items can then
    /// share one schedule, but not below `least_rows`, since tiles would run part empty.
    pub(crate) fn cheapest_axis(&self, least_rows: usize) -> Option<Axis> {
        let choices = [
            (Axis::Row, self.rows.len() > least_rows),
            (Axis::Item, self.items.len() > 1),
            (Axis::Head, self.heads().len() > 1),
        ];
        choices.into_iter().find_map(|(axis, can_cut)| can_cut.then_some(axis))
    }

    /// The region in two halves, or with its key chunks halved.
    pub(crate) fn halve(&self, axis: Axis) -> Vec<Self> {
        let (mut low, mut high) = (self.clone(), self.clone());
        let (first, second) = match axis {
            Axis::Item => (&mut low.items, &mut high.items),
            Axis::Head if self.key_heads.len() == 1 => (&mut low.members, &mut high.members),
            Axis::Head | Axis::KeyHead => (&mut low.key_heads, &mut high.key_heads),
            Axis::Row => (&mut low.rows, &mut high.rows),
            Axis::Key | Axis::Whole => {
                return vec![Self { chunk_length: first_half(self.chunk_length), ..low }];
            }
        };
        first.end = first.start + first_half(first.len());
        second.start = first.end;
        vec![low, high]
    }
}

/// About half of a length of at least 2: a multiple of 64 where it can be, to keep tiles whole.
fn first_half(length: usize) -> usize {
    let half = length.div_ceil(2);
    if length > 64 { half.next_multiple_of(64).min((length - 1) / 64 * 64) } else { half }
}
