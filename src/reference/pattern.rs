//! Whether a query's pattern names a key.

use super::grid;
use super::operand::broadcast;
use super::random::Drawn;
use super::stream::{Key, Stream};
use crate::error::{Error, Result};
use crate::spec::{Attention, Batch, GridPart, Part};

/// One row of one batch item.
pub(super) struct Query<'a> {
    attention: &'a Attention,
    stream: &'a Stream<'a>,
    pub(super) item: usize,
    pub(super) row: usize,
    pub(super) position: i64,
    pub(super) is_global: bool,
    drawn: Drawn,
}

impl<'a> Query<'a> {
    pub(super) fn new(
        attention: &'a Attention,
        stream: &'a Stream<'a>,
        item: usize,
        row: usize,
    ) -> Result<Self> {
        if stream.stored(item).start > 0 {
            attention.pattern.grid_parts().try_for_each(GridPart::check_on_wrapped_ring)?;
        }
        let position = stream.position(item, row);
        let mut parts = attention.pattern.parts.iter();
        let is_global = parts.any(|part| is_global(part, stream.batch, item, position));
        let drawn = Drawn::new(attention, position, stream.extent(item));
        let query = Self { attention, stream, item, row, position, is_global, drawn };
        if let Some(key) = stream.freed(item).find(|&key| query.copies(0, key) > 0) {
            return Err(Error::value(
                "pattern",
                "only keys that the cache still holds",
                format!("the freed key {key} for position {position}"),
            ));
        }
        match query.overwritten_key() {
            None => Ok(query),
            Some(key) => {
                let expected = format!("keys that the ring still holds, {:?}", stream.stored(item));
                let found = format!("the overwritten key {key} for position {position}");
                Err(Error::value("pattern", expected, found))
            }
        }
    }

    pub(super) fn has_sink(&self) -> bool {
        self.stream.batch.counts_sinks()
    }

    pub(super) fn is_padding(&self) -> bool {
        self.stream.is_padding(self.item, self.row)
    }

    pub(super) fn stored_keys(&self) -> impl Iterator<Item = Key> {
        let range = self.stream.batch.key_range.as_ref().map(|range| &range.keys);
        let is_attended = move |&key: &i64| range.is_none_or(|keys| keys.contains(&(key as usize)));
        self.stream
            .stored(self.item)
            .filter(is_attended)
            .map(|position| self.stream.key(self.item, position))
    }

    /// How many times `pattern` and `causal` let a key count: only block masks give more than 1.
    pub(super) fn copies(&self, head: usize, key: i64) -> u32 {
        if self.attention.causal && key > self.position {
            return 0;
        }
        let parts = self.attention.pattern.parts.iter();
        parts.map(|part| self.copies_in(part, head, key)).max().unwrap_or(0)
    }

    pub(super) fn shares_segment(&self, key: Key) -> bool {
        self.stream.batch.segment_ids.as_ref().is_none_or(|ids| {
            let [item] = broadcast(ids.shape(), [self.item]);
            let is_token = (0..self.stream.extent(self.item)).contains(&self.position);
            let own = || self.stream.key(self.item, self.position).slot;
            is_token && ids[[item, own()]] == ids[[item, key.slot]]
        })
    }

    fn copies_in(&self, part: &Part, head: usize, j: i64) -> u32 {
        let (i, item, row) = (self.position, self.item, self.row);
        let is_named = match part {
            Part::Full => true,
            &Part::Window { left, right, dilation } => {
                let (d, dilation) = (j - i, signed(dilation));
                let reach = |strides| signed(strides).saturating_mul(dilation);
                (-reach(left)..=reach(right)).contains(&d) && d % dilation == 0
            }
            &Part::BlockWindow { size, each_side } => {
                let block = |position: i64| position.div_euclid(signed(size));
                (block(j) - block(i)).abs() <= signed(each_side)
            }
            Part::Grid(part) => grid::names(part, self.stream.extent(item), i, j),
            Part::Keys(keys) => (signed(keys.start)..signed(keys.end)).contains(&j),
            Part::Global(_) | Part::LeadingGlobal(_) | Part::GlobalMask => {
                self.is_global || is_global(part, self.stream.batch, item, j)
            }
            Part::Random { .. } => self.drawn.contains(j),
            Part::Blocks { size, counts } => {
                return counts[broadcast(counts.shape(), [head, row / size, j as usize / size])];
            }
            Part::Mask(mask) => mask[broadcast(mask.shape(), [item, head, row, j as usize])],
            Part::Selected(part) => {
                let list = self.stream.list(item, head, row / part.rows);
                list.is_some_and(|list| list.iter().any(|&entry| entry == j / signed(part.block)))
            }
            Part::Predicate(is_visible) => is_visible.0(i, j),
        };
        is_named.into()
    }

    /// A key that the row would see if its ring had kept it.
    fn overwritten_key(&self) -> Option<i64> {
        let oldest = self.stream.stored(self.item).start;
        let end = if self.attention.causal { oldest.min(self.position + 1) } else { oldest };
        self.attention.pattern.parts.iter().find_map(|part| {
            let is_named = |&key: &i64| (0..end).contains(&key) && self.copies_in(part, 0, key) > 0;
            // A stream may be far too long to try from end to end.
            let (left, right, stride) = match part {
                &Part::Window { left, right, dilation } => (left, right, dilation),
                &Part::BlockWindow { size, each_side } => (each_side, each_side, size),
                // Chunks of one axis have no gaps, and hold the row's own position.
                Part::Grid(_) => return Some(self.position.min(end - 1)).filter(is_named),
                Part::Keys(keys) => return Some(signed(keys.start)).filter(is_named),
                Part::Global(tokens) if tokens.is_empty() => return None,
                Part::LeadingGlobal(0) => return None,
                _ => return (0..end).find(is_named),
            };
            let reach = |strides: usize| signed(strides.saturating_add(1).saturating_mul(stride));
            let mut near =
                (self.position - reach(left)).max(0)..(self.position + reach(right)).min(end);
            near.find(is_named)
        })
    }
}

/// Whether `part` makes the token at `position` global.
pub(super) fn is_global(part: &Part, batch: &Batch, item: usize, position: i64) -> bool {
    usize::try_from(position).is_ok_and(|token| match part {
        Part::Global(tokens) => tokens.contains(&token),
        Part::LeadingGlobal(count) => token < *count,
        Part::GlobalMask => batch.global_mask.iter().any(|mask| {
            let mut slots = batch.filled().own_slots(item).unwrap_or(0..mask.ncols());
            let [item] = broadcast(mask.shape(), [item]);
            slots.nth(token).is_some_and(|slot| mask[[item, slot]])
        }),
        _ => false,
    })
}

/// A size as a signed number, capped where it is past every distance and sums cannot overflow.
pub(super) fn signed(size: usize) -> i64 {
    (size as u64).min(1 << 61) as i64
}
