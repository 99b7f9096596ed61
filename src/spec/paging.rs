//! The pool of a paged cache.

use super::{MAX_LENGTH, check_size};
use crate::error::Result;

/// Far more than any model has.
const MOST_LAYERS: usize = 1 << 12;

/// The pages of a `PagedCache`, and which keys it keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Paging {
    pub(crate) pages: usize,
    pub(crate) page_size: usize,
    pub(crate) layers: usize,
    pub(crate) window: Option<KeptKeys>,
    pub(crate) drafts: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeptKeys {
    pub(crate) left: usize,
    pub(crate) first: usize,
}

impl Paging {
    /// A pool of `pages` pages, each for `page_size` tokens, in one layer.
    pub fn new(pages: usize, page_size: usize) -> Self {
        Self { pages, page_size, layers: 1, window: None, drafts: 0 }
    }

    /// Gives each of so many layers a pool of its own. They share one page table.
    pub fn layers(self, layers: usize) -> Self {
        Self { layers, ..self }
    }

    /// Frees the pages that lie more than `left` keys before a sequence's new tokens, apart from
    /// those of its `first` tokens. That suits `Pattern::window(left, 0) | Pattern::keys(0..first)`.
    ///
    /// A call whose pattern names a freed key is refused.
    pub fn window(self, left: usize, first: usize) -> Self {
        Self { window: Some(KeptKeys { left, first }), ..self }
    }

    /// Keeps so many more keys behind a [window](Self::window), so that as many draft tokens can be
    /// taken back after several steps. The tokens of the latest step can always be taken back.
    pub fn drafts(self, drafts: usize) -> Self {
        Self { drafts, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_size("pages", self.pages, MAX_LENGTH)?;
        check_size("page_size", self.page_size, MAX_LENGTH)?;
        check_size("layers", self.layers, MOST_LAYERS)
    }
}
