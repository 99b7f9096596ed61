//! The pattern part that reads each row's keys from a tensor.

use super::{Part, Pattern};
use crate::error::{Error, Result};
use crate::spec::{Batch, Filled, Input, Shape};
use crate::tensor::Extent::{Exactly, OrOne};
use crate::tensor::{Layout, check_shape};

/// The most entries in a list of [selected](Pattern::selected) keys.
pub const MAX_SELECTED: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SelectedPart {
    /// The neighbouring rows that share a list.
    pub(crate) rows: usize,
    /// The keys that an entry names.
    pub(crate) block: usize,
}

impl Pattern {
    /// The keys that the tensor [`Input::Selected`] lists. The host never reads it, so each
    /// recording can bring another choice, such as one that `Engine::select` has just made.
    ///
    /// One list serves `rows` neighbouring rows, and an entry `e` names the `block` positions from
    /// `e * block`. A list may be in any order. A repeated entry counts once, and one that is negative
    /// or past the keys names nothing.
    ///
    /// ```
    /// use wgpu_attention::Pattern;
    ///
    /// // Each query has its own blocks of 64 keys, and its latest 128 keys.
    /// let pattern = Pattern::selected(1, 64) | Pattern::window(127, 0);
    /// ```
    pub fn selected(rows: usize, block: usize) -> Self {
        Self::of(Part::Selected(SelectedPart { rows, block }))
    }

    pub(crate) fn selected_part(&self) -> Option<SelectedPart> {
        self.parts.iter().find_map(|part| match *part {
            Part::Selected(selected) => Some(selected),
            _ => None,
        })
    }

    pub(crate) fn is_only_selected(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::Selected(_)))
    }
}

impl SelectedPart {
    pub(super) fn check(self, pattern: &Pattern) -> Result<()> {
        if let Some(name) = [(self.rows, "rows"), (self.block, "block size")]
            .into_iter()
            .find_map(|(size, name)| (size == 0).then_some(name))
        {
            return Err(Error::value(format!("the {name} of a selected part"), "at least 1", 0));
        }
        if pattern.selected_part() != Some(self) {
            let expected = format!("one selected part, since one tensor is {}", Input::Selected);
            return Err(Error::value("pattern", expected, "two that differ"));
        }
        Ok(())
    }

    /// Checks the tensor of lists, for a call whose other inputs have been checked.
    pub(crate) fn check_lists(self, lists: &Layout, shape: &Shape, batch: &Batch) -> Result<()> {
        let (name, [_, heads, _, length]) = (Input::Selected, lists.dims());
        if !lists.element().is_wide_integer() {
            return Err(Error::element(name, "i32 or u32", lists.element()));
        }
        if shape.is_packed && self.rows > 1 {
            let expected = "1 where rows are packed";
            return Err(Error::value("the rows of a selected part", expected, self.rows));
        }
        if ![1, shape.key_heads, shape.heads].contains(&heads) {
            let expected = format!(
                "lists on its second axis for all heads (1), each key head ({}) or each head ({})",
                shape.key_heads, shape.heads
            );
            return Err(Error::shape(name, expected, format!("{:?}", lists.shape())));
        }
        let rows = shape.queries.div_ceil(self.rows);
        let expected = [OrOne(shape.row_items()), Exactly(heads), Exactly(rows), Exactly(length)];
        check_shape(name, lists.shape(), &expected)?;
        if length > MAX_SELECTED {
            let expected = format!("at most {MAX_SELECTED} entries in a list");
            return Err(Error::limit(name, expected, length));
        }
        if batch.has_lost_keys(shape) {
            let expected = "a cache that still holds all its keys, since a list may name any";
            return Err(Error::value(name, expected, "one that has overwritten or freed some"));
        }
        Ok(())
    }
}

impl Batch {
    fn has_lost_keys(&self, shape: &Shape) -> bool {
        let is_past = |length: &u64| *length > shape.keys as u64;
        matches!(self.filled(), Filled::Ring(lengths) if lengths.iter().any(is_past))
            || self.ring_items.iter().any(|item| item.oldest > 0)
            || self
                .page_table
                .iter()
                .flat_map(|table| &*table.lists)
                .any(|own| !own.freed.is_empty())
    }
}
