//! The roles of the tensors that go into a call.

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
    /// A [page table](crate::Inputs::page_table) on the device: `U32` `[B, pages]`. It cannot be checked
    /// there, so the rows that would see a page past the pool are NaN.
    PageTable,
    /// The scales of `I8` keys, shaped as [`K`](Self::K) with a last axis of `ceil(D / 32)`. Column
    /// `c` stands for its integer times scale `c / 32`.
    KScales,
    /// The same for `I8` values.
    VScales,
    /// The lists of a [selected](crate::Pattern::selected) part: `I32` or `U32`
    /// `[B or 1, G, ceil(Lq / rows), n]`, where `G` is 1, `Hkv` or `H`, and `n` is at most
    /// [`MAX_SELECTED`](crate::MAX_SELECTED). Head `h` has the lists of group `h / (H / G)`.
    Selected,
}

impl Input {
    /// Those that a case file holds under their names.
    #[cfg(feature = "case")]
    pub(crate) const ALL: [Self; 22] = [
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
        Self::Selected,
    ];

    /// Those that kernels multiply.
    pub(crate) const HEADS: [Self; 6] =
        [Self::Q, Self::K, Self::V, Self::QGlobal, Self::KGlobal, Self::VGlobal];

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
            Self::Selected => "grad_selected",
        }
    }

    /// Whether it holds floats that have a gradient.
    pub(crate) fn is_differentiable(self) -> bool {
        !self.is_mask()
            && self != Self::Selected
            && !Self::USERS.contains(&self)
            && !Self::STORAGE.contains(&self)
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
