//! Regions: the parts of a call whose tensors each fit one binding.

use std::ops::Range;

use crate::runtime::{Block, fitting_lengths, pieces};
use crate::spec::Shape;
use crate::tensor::{Layout, Window};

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
    /// In a packed batch, the region takes only the items that suit this form.
    pub(super) form: Option<usize>,
    group: usize,
    /// Those that the call attends to.
    slots: Range<usize>,
}

impl Region {
    /// Regions that cover `rows` rows of a call, and span at most `bytes` of each tensor.
    pub(super) fn fitting(
        shape: &Shape,
        rows: usize,
        slots: Range<usize>,
        tensors: &[(Layout, Axes)],
        bytes: u64,
    ) -> Vec<Self> {
        let (group, keys) = (shape.group(), slots.len());
        // Key heads are cut first, since that also cuts the heads that read them.
        let fit = |lengths, by_key_head| {
            let chosen =
                tensors.iter().filter(|(_, axes)| axes.contains(&Axis::KeyHead) == by_key_head);
            let mapped = chosen.map(|&(layout, axes)| (layout, axes.map(Axis::of_work)));
            fitting_lengths(lengths, &mapped.collect::<Vec<_>>(), bytes)
        };
        let [items, key_heads, _, chunk] = fit([shape.batch, shape.key_heads, rows, keys], true);
        let [items, heads, length, chunk] = fit([items, key_heads * group, rows, chunk], false);
        let lengths = [items, (heads / group.max(1)).max(1), heads.min(group), length];
        let chunk_length = chunk.max(1);
        Block::all([shape.batch, shape.key_heads, group, rows], lengths)
            .map(|Block([items, key_heads, members, rows])| Self {
                items,
                key_heads,
                members,
                rows,
                chunk_length,
                form: None,
                group,
                slots: slots.clone(),
            })
            .collect()
    }

    pub(super) fn with(self, items: Range<usize>, rows: Range<usize>) -> Self {
        Self { items, rows, ..self }
    }

    pub(crate) fn heads(&self) -> Range<usize> {
        let first = self.key_heads.start * self.group + self.members.start;
        first..first + self.key_heads.len() * self.members.len()
    }

    /// The batch axis of its tensors that go by row.
    pub(crate) fn row_items(&self) -> usize {
        if self.form.is_some() { 1 } else { self.items.len() }
    }

    /// The (item, head, row) triples in the region.
    pub(super) fn records(&self) -> u64 {
        let lengths = [self.row_items(), self.heads().len(), self.rows.len()];
        lengths.into_iter().fold(1, |product: u64, length| product.saturating_mul(length as u64))
    }

    pub(crate) fn chunks(&self) -> usize {
        self.slots.len().div_ceil(self.chunk_length)
    }

    /// The key slots of one chunk.
    pub(crate) fn chunk(&self, chunk: usize) -> Range<usize> {
        let first = self.slots.start + chunk * self.chunk_length;
        first..(first + self.chunk_length).min(self.slots.end)
    }

    /// The part of a tensor that lies in the region and in these slots.
    pub(crate) fn window(&self, axes: Axes, slots: &Range<usize>) -> Window {
        axes.map(|axis| match axis {
            Axis::Item => Some(self.items.clone()),
            Axis::Head => Some(self.heads()),
            Axis::KeyHead => Some(self.key_heads.clone()),
            Axis::Row => Some(self.rows.clone()),
            Axis::Key => Some(slots.clone()),
            Axis::Whole => None,
        })
    }

    /// The region in pieces that are about `excess` times smaller, of whole units of one axis.
    /// None, if that axis has only one unit.
    pub(super) fn cut(&self, axis: Axis, unit: usize, excess: f64) -> Option<Vec<Self>> {
        let range_of: fn(&mut Self) -> &mut Range<usize> = match axis {
            Axis::Item => |region| &mut region.items,
            Axis::Head if self.key_heads.len() == 1 => |region| &mut region.members,
            Axis::Head => |region| &mut region.key_heads,
            _ => |region| &mut region.rows,
        };
        let whole = range_of(&mut self.clone()).clone();
        let units = whole.len().div_ceil(unit);
        let most_units = ((whole.len() as f64 / excess) as usize / unit).min(units - 1).max(1);
        let even_units = units.div_ceil(units.div_ceil(most_units));
        let smaller = pieces(whole, even_units.saturating_mul(unit)).map(|piece| {
            let mut region = self.clone();
            *range_of(&mut region) = piece;
            region
        });
        (units > 1).then(|| smaller.collect())
    }
}

impl Axis {
    /// Its place among items, heads, rows and keys.
    fn of_work(self) -> Option<usize> {
        match self {
            Self::Item => Some(0),
            Self::Head | Self::KeyHead => Some(1),
            Self::Row => Some(2),
            Self::Key => Some(3),
            Self::Whole => None,
        }
    }
}
