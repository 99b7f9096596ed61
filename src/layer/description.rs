//! The description of an attention layer, apart from its weights.

use crate::error::{Error, Result};
use crate::spec::{
    Attention, CacheShape, Custom, MAX_HEAD_SIZE, MAX_LENGTH, Pattern, Position, Rotary, check_size,
};

/// Attention between projections: the sizes, and what is computed. It is plain data.
///
/// ```
/// use wgpu_attention::{Layer, Rotary};
///
/// let llama = Layer::full(4096, 32)
///     .key_heads(8)
///     .rotary(Rotary::split_half().base(500_000.0))
///     .causal(true);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Layer {
    pub(crate) width: usize,
    pub(crate) memory_width: usize,
    heads: usize,
    key_heads: usize,
    head_size: Option<usize>,
    value_size: Option<usize>,
    pub(crate) attention: Attention,
    pub(crate) rotary: Option<Rotary>,
    pub(crate) norm_epsilon: Option<f32>,
    pub(crate) global_form: GlobalForm,
}

/// How a layer projects its global tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GlobalForm {
    /// Like every other token. The layer has no global projections.
    #[default]
    Shared,
    /// As Longformer's checkpoints do: global rows use their own queries, and their own keys and
    /// values of the whole sequence. Other rows never do. This form cannot use a cache.
    Separate,
    /// As textbooks do: the global tokens' rows of Q, K and V come from the global projections,
    /// for every reader.
    Replacing,
}

/// One of a layer's linear maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Projection {
    /// From the input to the queries.
    Query,
    /// From the input or the memory to the keys.
    Key,
    /// From the input or the memory to the values.
    Value,
    /// From the attended values to the output.
    Output,
    /// As `Query`, for global tokens.
    QueryGlobal,
    /// As `Key`, for global tokens.
    KeyGlobal,
    /// As `Value`, for global tokens.
    ValueGlobal,
}

impl Projection {
    pub(crate) const GLOBAL: [Self; 3] = [Self::QueryGlobal, Self::KeyGlobal, Self::ValueGlobal];
    pub(crate) const ALL: [Self; 7] = {
        let [query, key, value] = Self::GLOBAL;
        [Self::Query, Self::Key, Self::Value, Self::Output, query, key, value]
    };

    pub(crate) fn is_global(self) -> bool {
        Self::GLOBAL.contains(&self)
    }

    /// The projection that takes this one's place for global tokens.
    pub(crate) fn global(self) -> Option<Self> {
        Self::GLOBAL.get(self as usize).copied()
    }

    /// The projection whose place this one takes, or itself.
    pub(crate) fn role(self) -> Self {
        Self::ALL[self as usize % 4]
    }
}

impl std::fmt::Display for Projection {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let role = ["query", "key", "value", "output"][self.role() as usize];
        write!(formatter, "the {}{role} projection", if self.is_global() { "global " } else { "" })
    }
}

impl Layer {
    /// Multi-head attention over every key, on tokens of `width` numbers.
    pub fn full(width: usize, heads: usize) -> Self {
        Self::new(width, heads, Attention::new())
    }

    /// A layer that computes `attention` between its projections, on tokens of `width` numbers.
    pub fn new(width: usize, heads: usize, attention: Attention) -> Self {
        Self {
            width,
            memory_width: width,
            heads,
            key_heads: heads,
            head_size: None,
            value_size: None,
            attention,
            rotary: None,
            norm_epsilon: None,
            global_form: GlobalForm::Shared,
        }
    }

    /// A layer with [`Pattern::longformer`], undilated, and [separate](GlobalForm::Separate) global
    /// projections.
    pub fn longformer(
        width: usize,
        heads: usize,
        window: usize,
        global_tokens: impl IntoIterator<Item = usize>,
    ) -> Self {
        let pattern = Pattern::longformer(window, 1, global_tokens);
        Self::full(width, heads).pattern(pattern).global_form(GlobalForm::Separate)
    }

    /// A layer with [`Pattern::bigbird`].
    pub fn bigbird(
        width: usize,
        heads: usize,
        window: usize,
        global: usize,
        random: usize,
        seed: u64,
    ) -> Self {
        Self::full(width, heads).pattern(Pattern::bigbird(window, global, random, seed))
    }

    /// Replaces only the pattern.
    pub fn pattern(self, pattern: Pattern) -> Self {
        Self { attention: self.attention.pattern(pattern), ..self }
    }

    /// Replaces only the position scheme. Each call brings its tables.
    pub fn position(self, position: Position) -> Self {
        Self { attention: self.attention.position(position), ..self }
    }

    /// Hides the keys after each query's position, and keeps the pattern.
    pub fn causal(self, causal: bool) -> Self {
        Self { attention: self.attention.causal(causal), ..self }
    }

    /// Multiplies `q·k` by any finite number in place of `1 / sqrt(D)`.
    pub fn scale(self, scale: f32) -> Self {
        Self { attention: self.attention.scale(scale), ..self }
    }

    /// Caps the scaled products, as [`Attention::softcap`] does.
    pub fn softcap(self, cap: f32) -> Self {
        Self { attention: self.attention.softcap(cap), ..self }
    }

    /// Drops weights, as [`Attention::dropout`] does. Each call brings its seed, through
    /// `LayerCall::dropout_seed`.
    pub fn dropout(self, rate: f32) -> Self {
        Self { attention: self.attention.dropout(rate), ..self }
    }

    /// Sets the position of the first query, as [`Attention::query_offset`] does. Leave it unset for
    /// decoding, where the queries must follow the cache's length.
    pub fn query_offset(self, offset: i64) -> Self {
        Self { attention: self.attention.query_offset(offset), ..self }
    }

    /// Sets the caller's own functions, as [`Attention::custom`] does. Each call brings their tensors.
    pub fn custom(self, custom: Custom) -> Self {
        Self { attention: self.attention.custom(custom), ..self }
    }

    /// Shares each key and value head among `heads / key_heads` query heads.
    pub fn key_heads(self, key_heads: usize) -> Self {
        Self { key_heads, ..self }
    }

    /// Sets the size of a head, in place of `width / heads`.
    pub fn head_size(self, size: usize) -> Self {
        Self { head_size: Some(size), ..self }
    }

    /// Gives values another size than queries and keys.
    pub fn value_size(self, size: usize) -> Self {
        Self { value_size: Some(size), ..self }
    }

    /// Gives the memory of cross-attention another width than the input.
    pub fn memory_width(self, memory_width: usize) -> Self {
        Self { memory_width, ..self }
    }

    /// Rotates queries and keys, each by the position that attention gives it.
    pub fn rotary(self, rotary: Rotary) -> Self {
        Self { rotary: Some(rotary), ..self }
    }

    /// Norms each head of the queries and the keys before any rotation, as Qwen3 does:
    /// `x / sqrt(mean(x²) + epsilon) * weight`. The two weights come with the layer's other weights.
    pub fn query_key_norm(self, epsilon: f32) -> Self {
        Self { norm_epsilon: Some(epsilon), ..self }
    }

    /// Sets how global tokens are projected.
    pub fn global_form(self, global_form: GlobalForm) -> Self {
        Self { global_form, ..self }
    }

    /// The shape of an f32 cache for this layer's keys and values.
    pub fn cache_shape(&self, batch: usize, capacity: usize) -> CacheShape {
        let [(_, head_size), (_, value_size)] =
            [Projection::Key, Projection::Value].map(|projection| self.heads_of(projection));
        CacheShape::new(batch, self.key_heads, capacity, head_size).value_size(value_size)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { width, heads, key_heads, .. } = *self;
        check_size("width", width, MAX_LENGTH)?;
        check_size("memory_width", self.memory_width, MAX_LENGTH)?;
        check_size("heads", heads, MAX_LENGTH / MAX_HEAD_SIZE)?;
        if self.head_size.is_none() && width % heads != 0 {
            let expected = format!("a divisor of the width, {width}, or a head_size");
            return Err(Error::value("heads", expected, heads));
        }
        if !heads.is_multiple_of(key_heads) {
            return Err(Error::value("key_heads", format!("a divisor of {heads}"), key_heads));
        }
        check_size("head_size", self.heads_of(Projection::Key).1, MAX_HEAD_SIZE)?;
        check_size("value_size", self.heads_of(Projection::Value).1, MAX_HEAD_SIZE)?;
        if let Some(epsilon) = self.norm_epsilon.filter(|own| !(own.is_normal() && *own > 0.0)) {
            return Err(Error::value("query_key_norm", "a positive finite epsilon", epsilon));
        }
        if self.global_form != GlobalForm::Shared && !self.attention.pattern.has_global_part() {
            let expected = "a global part, for the layer's global projections";
            return Err(Error::presence("pattern", expected, "none"));
        }
        Ok(())
    }

    pub(crate) fn projections(&self) -> &'static [Projection] {
        &Projection::ALL[..if self.global_form == GlobalForm::Shared { 4 } else { 7 }]
    }

    /// The number and the size of the heads that a projection writes, or that the output's reads.
    pub(crate) fn heads_of(&self, projection: Projection) -> (usize, usize) {
        let head_size = self.head_size.unwrap_or(self.width / self.heads.max(1));
        let value_size = self.value_size.unwrap_or(head_size);
        match projection.role() {
            Projection::Query => (self.heads, head_size),
            Projection::Key => (self.key_heads, head_size),
            Projection::Value => (self.key_heads, value_size),
            _ => (self.heads, value_size),
        }
    }

    /// `[outputs, inputs]`, for a layer that has been checked.
    pub(crate) fn weight_shape(&self, projection: Projection) -> [usize; 2] {
        let (heads, size) = self.heads_of(projection);
        match projection.role() {
            Projection::Query => [heads * size, self.width],
            Projection::Output => [self.width, heads * size],
            _ => [heads * size, self.memory_width],
        }
    }
}
