//! What goes into a call: its tensors, and what the host knows of its batch.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView4, Axis};

use super::{Batch, Capacity, Input, KeyRange, Lengths, PageList, PageTable, QUERY_STARTS};
use crate::error::{Error, Result};
use crate::tensor::{Extent, HostTensor, Layout, check_shape};

/// Queries, keys, values and any optional inputs, as host arrays, layouts or device tensors.
///
/// They also carry what changes from batch to batch: lengths, documents, global tokens and the seed
/// of dropout. None of those needs a new plan.
#[derive(Clone, Debug)]
pub struct Inputs<T> {
    tensors: BTreeMap<Input, T>,
    pub(crate) batch: Batch,
    pub(crate) dropout_seed: Option<u64>,
    /// What a cache needs to check, when the call runs, that it still holds these keys.
    pub(crate) lease: Option<Arc<dyn Any + Send + Sync>>,
}

/// Inputs in host memory.
pub type Arrays<'a> = Inputs<HostTensor<'a>>;

/// The layouts of inputs, enough to plan a call before its buffers exist.
pub type Layouts = Inputs<Layout>;

impl<T> Inputs<T> {
    /// The three inputs that every call has.
    pub fn new(q: impl Into<T>, k: impl Into<T>, v: impl Into<T>) -> Self {
        let tensors = [(Input::Q, q.into()), (Input::K, k.into()), (Input::V, v.into())];
        Self { tensors: tensors.into(), batch: Batch::default(), dropout_seed: None, lease: None }
    }

    /// Not yet a call: `q`, `k` and `v` must follow.
    #[cfg(feature = "case")]
    pub(crate) fn none() -> Self {
        Self { tensors: BTreeMap::new(), batch: Batch::default(), dropout_seed: None, lease: None }
    }

    /// Adds an input, or replaces it.
    #[must_use]
    pub fn with(mut self, input: Input, tensor: impl Into<T>) -> Self {
        self.tensors.insert(input, tensor.into());
        self
    }

    /// Says how long each batch item is. A cache's inputs already do, and take no other lengths.
    #[must_use]
    pub fn lengths(mut self, lengths: Lengths) -> Self {
        self.batch.lengths = lengths;
        self
    }

    /// Packs documents into one sequence: with `ids` of shape `[B or 1, Lk]`, a position sees only
    /// the keys that have its own id. A position outside `0..Lk` sees none.
    #[must_use]
    pub fn segment_ids(mut self, ids: impl Into<Arc<Array2<i64>>>) -> Self {
        self.batch.segment_ids = Some(ids.into());
        self
    }

    /// Marks the tokens of [`Pattern::global_mask`](crate::Pattern::global_mask), `[B or 1, Lk]`.
    #[must_use]
    pub fn global_mask(mut self, mask: impl Into<Arc<Array2<bool>>>) -> Self {
        self.batch.global_mask = Some(mask.into());
        self
    }

    /// Attends only to the range `keys` of a call that has `total` keys. `k` and `v` hold either all
    /// of them or only that range.
    ///
    /// All else is as in the whole call: the description, the lengths, the masks and the bias. Merging
    /// the results of ranges that cover the keys gives the whole call's result.
    #[must_use]
    pub fn key_range(mut self, keys: Range<usize>, total: usize) -> Self {
        self.batch.key_range = Some(KeyRange { keys, total });
        self
    }

    /// Makes `k` and `v` pools of pages, `[P, Hkv, page, D]`. With `table` of shape `[B, pages]`,
    /// key `j` of item `b` is `k[table[b, j / page], :, j % page]`, and `Lk` is `pages × page`.
    ///
    /// The call needs [cached](Lengths::cached) or packed lengths. Entries past a length are ignored,
    /// and may be -1. Items may share pages, and slots that no item owns may hold NaN. For a table that is on
    /// the device, use [`Input::PageTable`].
    #[must_use]
    pub fn page_table(mut self, table: &Array2<i32>) -> Self {
        let lists = table.outer_iter().map(|row| PageList {
            pages: row.iter().map(|page| page.cast_unsigned()).collect(),
            freed: 0..0,
        });
        self.batch.page_table =
            Some(PageTable { capacity: Capacity::Pages(table.ncols()), lists: lists.collect() });
        self
    }

    /// Chooses which weights [dropout](crate::Attention::dropout) drops. Give each training step a
    /// new seed.
    #[must_use]
    pub fn dropout_seed(self, seed: u64) -> Self {
        Self { dropout_seed: Some(seed), ..self }
    }

    pub(crate) fn with_batch(self, batch: Batch) -> Self {
        Self { batch, ..self }
    }

    /// The tensor in a role, if there is one.
    pub fn get(&self, input: Input) -> Option<&T> {
        self.tensors.get(&input)
    }

    /// Every tensor with its role.
    pub fn iter(&self) -> impl Iterator<Item = (Input, &T)> {
        self.tensors.iter().map(|(&input, tensor)| (input, tensor))
    }

    /// Converts every tensor, and keeps all else.
    pub fn map<'a, U>(&'a self, mut convert: impl FnMut(Input, &'a T) -> U) -> Inputs<U> {
        let tensors = self.iter().map(|(input, tensor)| (input, convert(input, tensor))).collect();
        self.with_tensors(tensors)
    }

    /// As [`map`](Self::map), for a conversion that can fail.
    pub fn try_map<'a, U, E>(
        &'a self,
        mut convert: impl FnMut(Input, &'a T) -> Result<U, E>,
    ) -> Result<Inputs<U>, E> {
        let tensors = self.iter().map(|(input, tensor)| Ok((input, convert(input, tensor)?)));
        Ok(self.with_tensors(tensors.collect::<Result<_, E>>()?))
    }

    fn with_tensors<U>(&self, tensors: BTreeMap<Input, U>) -> Inputs<U> {
        let (batch, lease) = (self.batch.clone(), self.lease.clone());
        Inputs { tensors, batch, dropout_seed: self.dropout_seed, lease }
    }

    pub(crate) fn remove(&mut self, input: Input) {
        self.tensors.remove(&input);
    }

    pub(crate) fn has(&self, input: Input) -> bool {
        self.tensors.contains_key(&input)
    }

    /// The name of something that only the forward pass takes, if the call has any.
    pub(crate) fn serving_input(&self) -> Option<&'static str> {
        let stored = Input::STORAGE.into_iter().find(|&input| self.has(input));
        let stored = stored.or(self.batch.page_table.as_ref().map(|_| Input::PageTable));
        let packed = self.batch.lengths.query_starts.as_ref().map(|_| QUERY_STARTS);
        let packed = packed.filter(|_| self.batch.filled().key_starts().is_none());
        stored.map(Input::name).or(packed).or(self.lease.as_ref().map(|_| "the cache"))
    }

    /// For `q`, `k` and `v`, and for inputs whose presence has been checked.
    pub(crate) fn required(&self, input: Input) -> &T {
        &self.tensors[&input]
    }
}

impl Arrays<'_> {
    /// The layouts that the arrays get on a device. Padding masks must hold only 0 and 1.
    pub fn layouts(&self) -> Result<Layouts> {
        self.try_map(|input, array| {
            if input == Input::PageTable {
                let expected = "a table from Inputs::page_table, which can be checked";
                return Err(Error::presence(input, expected, "a plain array"));
            }
            let is_stray = |value: &&f32| **value != 0.0 && **value != 1.0;
            if input.is_mask()
                && let Some(stray) = array.values().iter().find(is_stray)
            {
                let expected = "only 0 for padding and 1 (an additive mask belongs in bias)";
                return Err(Error::value(input, expected, format!("{stray:?}")));
            }
            array.layout(input)
        })
    }

    /// The lists of a selected part, for inputs that have been checked.
    pub(crate) fn selected_lists(&self) -> Option<ArrayView4<'_, i64>> {
        let lists = self.get(Input::Selected)?.integers()?;
        let lists = (lists.ndim()..4).fold(lists, |lists, _| lists.insert_axis(Axis(0)));
        lists.into_dimensionality().ok()
    }
}

impl Layouts {
    /// Checks the shape of an input, if there is one.
    pub(crate) fn check_shape(&self, input: Input, expected: &[Extent]) -> Result<()> {
        self.get(input).map_or(Ok(()), |layout| check_shape(input, layout.shape(), expected))
    }
}
