//! Whether a pattern shows draft tokens the same keys at their slots as at their positions.

use super::keys::{RowKeys, Span};
use super::{RowReader, Visibility};
use crate::error::Result;
use crate::spec::{Attention, Batch, Lengths, Shape};

/// One item's new tokens, of which some have another position than their slot.
pub(crate) struct Drafts<'a> {
    pub(crate) item: usize,
    pub(crate) first_slot: i64,
    pub(crate) positions: &'a [i64],
}

impl Drafts<'_> {
    /// Each token's slot and position, from the first at which the two differ.
    pub(crate) fn moved(&self) -> impl Iterator<Item = (i64, i64)> {
        let places = (self.first_slot..).zip(self.positions.iter().copied());
        places.skip_while(|(slot, position)| slot == position)
    }

    /// The first slot and position that may get different keys, in a call that has been checked.
    ///
    /// Only the device may know a draft's ancestors. So the pattern must name the same keys before the
    /// tree at both, and every key from there on. Where `is_the_tree`, it may pick the ancestors itself.
    pub(crate) fn first_misled(
        &self,
        attention: &Attention,
        shape: Shape,
        batch: &Batch,
        is_the_tree: bool,
    ) -> Result<Option<(i64, i64)>> {
        // Row `r` then stands at `r`.
        let shape = Shape { queries: shape.keys, is_packed: false, page_size: None, ..shape };
        let batch = Batch { lengths: Lengths::default(), page_table: None, ..batch.clone() };
        let visibility = Visibility::new(attention, shape, &batch)?;
        let mut reader = RowReader::new(&visibility);
        let root = self.moved().map(|(slot, position)| slot.min(position)).min().unwrap_or(0);
        let mut keys_at = |place: i64| {
            let row = usize::try_from(place).ok().filter(|&row| row < shape.keys)?;
            let mut keys = reader.covered(self.item, 0, row).clone();
            keys.restrict(&[Span::plain(0..place + 1)]);
            Some(keys)
        };
        Ok(self.moved().find(|&(slot, position)| {
            let Some((found, alone)) = keys_at(slot).zip(keys_at(position)) else { return true };
            let is_path = is_the_tree && self.is_path(&found, root, position);
            let before_tree = [(found, slot), (alone, position)].map(|(mut keys, own)| {
                let has_tree = keys.len() - keys.len_below(root) == own + 1 - root;
                keys.restrict(&[Span::plain(0..root)]);
                has_tree.then_some(keys)
            });
            !is_path && (before_tree[0].is_none() || before_tree[0] != before_tree[1])
        }))
    }

    /// Whether `keys` are all those before `root`, and then one at each position up to `last`.
    fn is_path(&self, keys: &RowKeys, root: i64, last: i64) -> bool {
        let position_of = |slot: i64| {
            usize::try_from(slot - self.first_slot).map_or(slot, |row| self.positions[row])
        };
        let in_tree = keys.spans().flat_map(|span| span.keys()).filter(|&slot| slot >= root);
        let mut positions: Vec<_> = in_tree.map(position_of).collect();
        positions.sort_unstable();
        keys.len_below(root) == root && positions.into_iter().eq(root..=last)
    }
}
