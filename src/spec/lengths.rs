//! How many keys and queries each batch item has.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::Shape;
use crate::error::{Error, Result};
use crate::tensor::{Extent, check_shape};

/// The most keys that a ring may have had. It leaves room to add a window to a position.
pub(crate) const MAX_STREAM: u64 = 1 << 60;
/// The names in case files and error messages.
pub(crate) const KEY_LENGTHS: &str = "key_lengths";
pub(crate) const PADDED_LENGTHS: &str = "padded_lengths";
pub(crate) const QUERY_STARTS: &str = "query_starts";
pub(crate) const KEY_STARTS: &str = "key_starts";

/// The lengths of a batch's items, which are all of one kind. By default every item fills its tensors.
///
/// | Kind | For | The queries stand |
/// |---|---|---|
/// | [`padded`](Self::padded) | An encoder's batch | From position 0 |
/// | [`cached`](Self::cached) | Keys that fill the start of their tensor | At each item's last keys |
/// | [`ring`](Self::ring) | The last keys of streams | At each item's last keys |
/// | [`packed`](Self::packed) | Prompts and single tokens in one call | At each item's last keys |
/// | [`sequences`](Self::sequences) | Training on sequences end to end | At each item's last keys |
///
/// A [query offset](crate::Attention::query_offset) puts the queries of the last four elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Lengths {
    pub(crate) filled: Filled,
    /// Where each item's packed rows start, and then where the last one's end.
    pub(crate) query_starts: Option<Arc<[usize]>>,
}

/// Which slots of the key and value tensors hold keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Filled {
    #[default]
    All,
    /// The first so many, for each batch item.
    Prefix(Vec<usize>),
    /// The last `Lk` of so many, for each batch item, with key `j` in slot `j % Lk`.
    Ring(Vec<u64>),
    /// The first so many, for each batch item, which has only that many queries too.
    Padded(Vec<usize>),
    /// All of them, with the items end to end. These are where each starts, and where the last ends.
    Sequences(Arc<[usize]>),
}

impl Lengths {
    /// Self-attention over a batch that is padded at the end, with so many tokens in each item.
    ///
    /// The padded keys are hidden, and the padded rows are skipped and give zeros. Both may hold
    /// anything. The call needs `Lq = Lk`, and no query offset other than 0.
    pub fn padded(tokens: impl IntoIterator<Item = usize>) -> Self {
        Self { filled: Filled::Padded(tokens.into_iter().collect()), query_starts: None }
    }

    /// Each item has so many keys. The slots after them may hold anything.
    pub fn cached(keys: impl IntoIterator<Item = usize>) -> Self {
        Self { filled: Filled::Prefix(keys.into_iter().collect()), query_starts: None }
    }

    /// Each item has had so many keys, and holds only the last `Lk`, with key `j` in slot `j % Lk`.
    /// `key_mask` and `bias` go by slot.
    ///
    /// A call whose pattern names a key that has been overwritten is refused.
    pub fn ring(keys: impl IntoIterator<Item = u64>) -> Self {
        Self { filled: Filled::Ring(keys.into_iter().collect()), query_starts: None }
    }

    /// `q` and the outputs hold all items' rows end to end, with a batch axis of 1. Item `b` has the
    /// rows `query_starts[b]..query_starts[b + 1]`, perhaps none. Its keys are as for
    /// [`cached`](Self::cached), in an item of `k` of its own or in [pages](crate::Inputs::page_table).
    ///
    /// Inputs that go by row are refused: `bias`, `query_mask`, and patterns of masks or blocks.
    pub fn packed(
        query_starts: impl IntoIterator<Item = usize>,
        keys: impl IntoIterator<Item = usize>,
    ) -> Self {
        Self { query_starts: Some(query_starts.into_iter().collect()), ..Self::cached(keys) }
    }

    /// Queries, keys and values hold all items end to end, with a batch axis of 1, as in
    /// FlashAttention's `varlen` calls. Item `b` has the rows `query_starts[b]..query_starts[b + 1]` and
    /// the keys `key_starts[b]..key_starts[b + 1]`, perhaps none. For self-attention, give both the same.
    ///
    /// Each item is a call of its own, whose positions count from its first key. `key_mask`,
    /// `segment_ids` and `global_mask` are packed like the keys. Inputs that go by row are refused, as
    /// for [`packed`](Self::packed).
    pub fn sequences(
        query_starts: impl IntoIterator<Item = usize>,
        key_starts: impl IntoIterator<Item = usize>,
    ) -> Self {
        Self {
            filled: Filled::Sequences(key_starts.into_iter().collect()),
            query_starts: Some(query_starts.into_iter().collect()),
        }
    }

    /// The number of items, if the rows are packed, `q` has so many, and `k` so many keys.
    pub(crate) fn packed_items(&self, rows: usize, keys: usize) -> Result<Option<usize>> {
        let Some(starts) = &self.query_starts else { return Ok(None) };
        check_starts(QUERY_STARTS, starts, rows, "rows of q")?;
        if let Filled::Sequences(key_starts) = &self.filled {
            if key_starts.len() != starts.len() {
                let expected = format!("as many as {QUERY_STARTS}, {}", starts.len());
                return Err(Error::shape(KEY_STARTS, expected, key_starts.len()));
            }
            check_starts(KEY_STARTS, key_starts, keys, "keys of k")?;
        }
        Ok(Some(starts.len() - 1))
    }
}

fn check_starts(name: &str, starts: &[usize], total: usize, counted: &str) -> Result<()> {
    let found = match (starts.first(), starts.array_windows().find(|[start, end]| start > end)) {
        (None, _) => "none".into(),
        (Some(first @ 1..), _) => format!("{first} first"),
        (_, Some([start, end])) => format!("{end} after {start}"),
        _ if starts.last() != Some(&total) => format!("{} last", starts[starts.len() - 1]),
        _ => return Ok(()),
    };
    Err(Error::value(name, format!("starts that ascend from 0 to the {total} {counted}"), found))
}

impl Filled {
    pub(crate) fn is_cache(&self) -> bool {
        matches!(self, Self::Prefix(_) | Self::Ring(_))
    }

    pub(crate) fn is_padded(&self) -> bool {
        matches!(self, Self::Padded(_))
    }

    pub(crate) fn key_starts(&self) -> Option<&[usize]> {
        if let Self::Sequences(starts) = self { Some(starts) } else { None }
    }

    /// An item's slots, if the keys are packed.
    pub(crate) fn own_slots(&self, item: usize) -> Option<Range<usize>> {
        self.key_starts().map(|starts| starts[item]..starts[item + 1])
    }

    /// How many keys each call of its own has: the one call's `keys`, or each sequence's that has any.
    pub(crate) fn key_counts(&self, keys: usize) -> BTreeSet<usize> {
        let Some(starts) = self.key_starts() else { return [keys].into() };
        starts.array_windows().map(|[start, end]| end - start).filter(|&own| own > 0).collect()
    }

    pub(super) fn check(&self, shape: &Shape) -> Result<()> {
        let (items, longest, most) = match self {
            Self::All | Self::Sequences(_) => return Ok(()),
            Self::Prefix(lengths) | Self::Padded(lengths) => {
                (lengths.len(), lengths.iter().max().map(|&n| n as u64), shape.keys as u64)
            }
            Self::Ring(lengths) => {
                let most = if shape.keys == 0 { 0 } else { MAX_STREAM };
                (lengths.len(), lengths.iter().max().copied(), most)
            }
        };
        let (name, bound) = if self.is_padded() {
            (PADDED_LENGTHS, "the number of tokens")
        } else {
            (KEY_LENGTHS, "the capacity")
        };
        check_shape(name, &[items], &[Extent::Exactly(shape.batch)])?;
        match longest {
            Some(length) if length > most => {
                Err(Error::value(name, format!("at most {bound}, {most}"), length))
            }
            _ => Ok(()),
        }
    }
}
