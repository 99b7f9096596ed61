//! The tensors that go into a call.

use std::collections::BTreeMap;

use ndarray::Array2;

use super::{Capacity, Filled, Items, PageList, PageTable, QUERY_STARTS};
use crate::error::{Error, Result};
use crate::tensor::{Extent, HostTensor, Layout, check_shape};

/// The columns of an 8-bit key or value that share a scale.
pub(crate) const SCALED_COLUMNS: usize = 32;

/// The role of an input tensor.
///
/// Shapes use `B` batch items, `H` heads, `Hkv` key heads, `Lq` queries, `Lk` keys, and head sizes
/// `D` and `Dv`. Missing leading axes count as 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Input {
    /// Queries, `[B, H, Lq, D]`.
    Q,
    /// Keys, `[B or 1, Hkv, Lk, D]`. Head `h` reads key head `h / (H / Hkv)`.
    K,
    /// Values, `[B or 1, Hkv, Lk, Dv]`.
    V,
    /// Added to the scores, `[B, H, Lq, Lk]`; any axis may be 1. At or below -1e30 it hides the key.
    Bias,
    /// `[B or 1, Lk]`. 0 marks padding, which may hold NaN.
    KeyMask,
    /// `[B or 1, Lq]`. 0 marks a padded query, which sees no key.
    QueryMask,
    /// `[H]`. `exp(sinks[h])` joins the softmax's denominator.
    Sinks,
    /// T5's learned biases, `[buckets, H]`, or `[buckets]` for all heads.
    T5Table,
    /// Shaw's key vectors, `[H or 1, left + right + 1, D]`.
    ShawKeys,
    /// Shaw's optional value vectors, `[H or 1, left + right + 1, Dv]`.
    ShawValues,
    /// Transformer-XL's projected position keys, `[H, left + right + 1, D]`.
    XlKeys,
    /// Transformer-XL's `u`, `[H, D]`.
    XlContentBias,
    /// Transformer-XL's `v`, `[H, D]`.
    XlPositionBias,
    /// The queries of global rows, shaped as [`Q`](Self::Q). The three global inputs come together.
    QGlobal,
    /// The keys that global rows read, shaped as [`K`](Self::K).
    KGlobal,
    /// The values that global rows read, shaped as [`V`](Self::V).
    VGlobal,
    /// The biases of a grid, `[H or 1, 2a + 1, 2b + 1]`, with one odd axis for each of the grid's.
    GridTable,
    /// DeBERTa's projected position keys, `[H, 2 span, D]`, in the checkpoint's order.
    DebertaKeys,
    /// DeBERTa's projected position queries, shaped as [`DebertaKeys`](Self::DebertaKeys).
    DebertaQueries,
    /// The first of eight [tensors](crate::Custom::tensor) that the caller's own WGSL can read.
    User0,
    /// As [`User0`](Self::User0).
    User1,
    /// As [`User0`](Self::User0).
    User2,
    /// As [`User0`](Self::User0).
    User3,
    /// As [`User0`](Self::User0).
    User4,
    /// As [`User0`](Self::User0).
    User5,
    /// As [`User0`](Self::User0).
    User6,
    /// As [`User0`](Self::User0).
    User7,
    /// A [page table](Inputs::page_table) on the device: `U32` `[B, pages]`. It cannot be checked
    /// there, so a number past the pool stands for the pool's last page.
    PageTable,
    /// The scales of `I8` keys, shaped as [`K`](Self::K) with a last axis of `ceil(D / 32)`. Column
    /// `c` stands for its integer times scale `c / 32`.
    KScales,
    /// The same for `I8` values.
    VScales,
}

impl Input {
    /// Those that a case file holds under their names.
    #[cfg(feature = "case")]
    pub(crate) const ALL: [Self; 21] = [
        Self::Q,
        Self::K,
        Self::V,
        Self::Bias,
        Self::KeyMask,
        Self::QueryMask,
        Self::Sinks,
        Self::T5Table,
        Self::ShawKeys,
        Self::ShawValues,
        Self::XlKeys,
        Self::XlContentBias,
        Self::XlPositionBias,
        Self::QGlobal,
        Self::KGlobal,
        Self::VGlobal,
        Self::GridTable,
        Self::DebertaKeys,
        Self::DebertaQueries,
        Self::KScales,
        Self::VScales,
    ];

    /// Keys and values, each with the input that has its scales.
    pub(crate) const SCALED: [(Self, Self); 2] =
        [(Self::K, Self::KScales), (Self::V, Self::VScales)];

    /// Those that say how keys and values are stored.
    pub(crate) const STORAGE: [Self; 3] = [Self::PageTable, Self::KScales, Self::VScales];

    pub(crate) const USERS: [Self; 8] = [
        Self::User0,
        Self::User1,
        Self::User2,
        Self::User3,
        Self::User4,
        Self::User5,
        Self::User6,
        Self::User7,
    ];

    /// The name in case files and error messages.
    pub const fn name(self) -> &'static str {
        self.gradient_name().split_at("grad_".len()).1
    }

    pub(crate) const fn gradient_name(self) -> &'static str {
        match self {
            Self::Q => "grad_q",
            Self::K => "grad_k",
            Self::V => "grad_v",
            Self::Bias => "grad_bias",
            Self::KeyMask => "grad_key_mask",
            Self::QueryMask => "grad_query_mask",
            Self::Sinks => "grad_sinks",
            Self::T5Table => "grad_t5_table",
            Self::ShawKeys => "grad_shaw_keys",
            Self::ShawValues => "grad_shaw_values",
            Self::XlKeys => "grad_xl_keys",
            Self::XlContentBias => "grad_xl_content_bias",
            Self::XlPositionBias => "grad_xl_position_bias",
            Self::QGlobal => "grad_q_global",
            Self::KGlobal => "grad_k_global",
            Self::VGlobal => "grad_v_global",
            Self::GridTable => "grad_grid_table",
            Self::DebertaKeys => "grad_deberta_keys",
            Self::DebertaQueries => "grad_deberta_queries",
            Self::User0 => "grad_user_0",
            Self::User1 => "grad_user_1",
            Self::User2 => "grad_user_2",
            Self::User3 => "grad_user_3",
            Self::User4 => "grad_user_4",
            Self::User5 => "grad_user_5",
            Self::User6 => "grad_user_6",
            Self::User7 => "grad_user_7",
            Self::PageTable => "grad_page_table",
            Self::KScales => "grad_k_scales",
            Self::VScales => "grad_v_scales",
        }
    }

    /// Whether it holds floats that have a gradient.
    pub(crate) fn is_differentiable(self) -> bool {
        !self.is_mask() && !Self::USERS.contains(&self) && !Self::STORAGE.contains(&self)
    }

    pub(crate) const fn is_mask(self) -> bool {
        matches!(self, Self::KeyMask | Self::QueryMask)
    }
}

impl std::fmt::Display for Input {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}

/// Queries, keys, values and any optional inputs, as host arrays, layouts or device tensors.
#[derive(Clone, Debug)]
pub struct Inputs<T> {
    tensors: BTreeMap<Input, T>,
    pub(crate) items: Items,
    /// Whether both padded lengths and the lengths of keys were given, which a call refuses.
    pub(crate) has_both_lengths: bool,
    pub(crate) dropout_seed: Option<u64>,
}

/// Inputs in host memory.
pub type Arrays<'a> = Inputs<HostTensor<'a>>;

/// The layouts of inputs, enough to plan a call before its buffers exist.
pub type Layouts = Inputs<Layout>;

impl<T> Inputs<T> {
    /// The three inputs that every call has.
    pub fn new(q: impl Into<T>, k: impl Into<T>, v: impl Into<T>) -> Self {
        let tensors = [(Input::Q, q.into()), (Input::K, k.into()), (Input::V, v.into())];
        Self {
            tensors: tensors.into(),
            items: Items::default(),
            has_both_lengths: false,
            dropout_seed: None,
        }
    }

    /// Adds an input, or replaces it.
    #[must_use]
    pub fn with(mut self, input: Input, tensor: impl Into<T>) -> Self {
        self.tensors.insert(input, tensor.into());
        self
    }

    /// Says how many keys each batch item has. The slots after them may hold anything.
    ///
    /// Unless the call has a query offset, each item's queries stand at its last positions. That
    /// suits a cache. For an encoder's batch, use [`padded_lengths`](Self::padded_lengths).
    #[must_use]
    pub fn key_lengths(self, lengths: impl IntoIterator<Item = usize>) -> Self {
        self.filled_as(Filled::Prefix(lengths.into_iter().collect()))
    }

    /// As [`key_lengths`](Self::key_lengths), for a ring that holds only the last `Lk` keys of each
    /// stream, key `j` in slot `j % Lk`. `key_mask` and `bias` go by slot.
    ///
    /// A call whose pattern names a key that has been overwritten is refused.
    #[must_use]
    pub fn ring_lengths(self, lengths: impl IntoIterator<Item = u64>) -> Self {
        self.filled_as(Filled::Ring(lengths.into_iter().collect()))
    }

    /// Says how many tokens each item has, in self-attention over a batch that is padded at the end.
    ///
    /// Row `r` stands at position `r`. The padded keys are hidden, and the padded rows are skipped
    /// and give zeros. Both may hold anything. The call needs `Lq = Lk`, no query offset other
    /// than 0, and no other lengths.
    #[must_use]
    pub fn padded_lengths(self, lengths: impl IntoIterator<Item = usize>) -> Self {
        self.filled_as(Filled::Padded(lengths.into_iter().collect()))
    }

    /// Makes `k` and `v` pools of pages, `[P, Hkv, page, D]`. With `table` of shape `[B, pages]`,
    /// key `j` of item `b` is `k[table[b, j / page], :, j % page]`, and `Lk` is `pages × page`.
    ///
    /// The call needs [`key_lengths`](Self::key_lengths). Entries past a length are ignored, and may
    /// be -1. Items may share pages, and slots that no item owns may hold NaN. For a table that is on
    /// the device, use [`Input::PageTable`].
    #[must_use]
    pub fn page_table(mut self, table: &Array2<i32>) -> Self {
        let lists = table.outer_iter().map(|row| PageList {
            pages: row.iter().map(|page| page.cast_unsigned()).collect(),
            freed: 0..0,
        });
        self.items.page_table =
            Some(PageTable { capacity: Capacity::Pages(table.ncols()), lists: lists.collect() });
        self
    }

    /// Makes the batch ragged: `q` and the outputs hold all items' rows end to end, with a batch
    /// axis of 1. Item `b` has the rows `starts[b]..starts[b + 1]`, perhaps none, and they end at its
    /// last key.
    ///
    /// Inputs that go by row are refused: `bias`, `query_mask`, and patterns of masks or blocks.
    #[must_use]
    pub fn query_starts(mut self, starts: impl IntoIterator<Item = usize>) -> Self {
        self.items.query_starts = Some(starts.into_iter().collect());
        self
    }

    /// Chooses which weights [dropout](crate::Attention::dropout) drops. Give each training step a
    /// new seed, and give a backward pass the seed of its forward pass. It needs no new plan.
    #[must_use]
    pub fn dropout_seed(self, seed: u64) -> Self {
        Self { dropout_seed: Some(seed), ..self }
    }

    pub(crate) fn with_items(self, items: Items) -> Self {
        Self { items, ..self }
    }

    fn filled_as(self, filled: Filled) -> Self {
        let both = [&self.items.filled, &filled];
        let is_mixed =
            both.into_iter().any(Filled::is_cache) && both.into_iter().any(Filled::is_padded);
        Self {
            items: Items { filled, ..self.items },
            has_both_lengths: self.has_both_lengths || is_mixed,
            ..self
        }
    }

    /// The tensor in a role, if there is one.
    pub fn get(&self, input: Input) -> Option<&T> {
        self.tensors.get(&input)
    }

    /// Every tensor with its role.
    pub fn iter(&self) -> impl Iterator<Item = (Input, &T)> {
        self.tensors.iter().map(|(&input, tensor)| (input, tensor))
    }

    /// Converts every tensor, and keeps the roles, the lengths and the seed.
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
        let Self { has_both_lengths, dropout_seed, .. } = *self;
        Inputs { tensors, items: self.items.clone(), has_both_lengths, dropout_seed }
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
        let stored = stored.or(self.items.page_table.as_ref().map(|_| Input::PageTable));
        stored.map(Input::name).or(self.items.query_starts.as_ref().map(|_| QUERY_STARTS))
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
}

impl Layouts {
    /// Checks the shape of an input, if there is one.
    pub(crate) fn check_shape(&self, input: Input, expected: &[Extent]) -> Result<()> {
        self.get(input).map_or(Ok(()), |layout| check_shape(input, layout.shape(), expected))
    }
}
