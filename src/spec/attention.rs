//! The description of a call: what to compute, apart from the tensors.

use super::{Custom, Float, Pattern, Position};
use crate::error::{Error, Result};

/// What to compute. It is plain data, cheap to clone, and checked when it meets the tensors.
/// What changes from batch to batch, such as lengths and documents, goes with the [inputs](crate::Inputs).
///
/// Query row `r` stands at position `i = r + query_offset`, key `j` at `j`, and their distance is
/// `d = j - i`. The score of a pair is `scale * q·k`, soft-capped, plus the position term and `bias`.
///
/// ```
/// use wgpu_attention::{Attention, Pattern};
///
/// let attention = Attention::new()
///     .causal(true)
///     .softcap(50.0)
///     .pattern(Pattern::window(256, 0) | Pattern::global([0]));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Attention {
    pub(crate) scale: Option<Float>,
    pub(crate) causal: bool,
    pub(crate) query_offset: Option<i64>,
    pub(crate) softcap: Option<Float>,
    pub(crate) dropout: Float,
    pub(crate) position: Position,
    pub(crate) pattern: Pattern,
    pub(crate) custom: Custom,
}

impl Attention {
    /// Plain attention: every key, no position term, scaled by `1 / sqrt(D)`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Multiplies `q·k` by any finite number in place of `1 / sqrt(D)`.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(Float(scale)), ..self }
    }

    /// Hides the keys after each query's position.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Sets the position of the first query. By default the queries stand at the last positions,
    /// `Lk - Lq` onwards; 0 gives PyTorch's `is_causal`.
    pub fn query_offset(self, offset: i64) -> Self {
        Self { query_offset: Some(offset), ..self }
    }

    /// Replaces each scaled product `s` by `cap * tanh(s / cap)`, as Gemma 2 does.
    pub fn softcap(self, cap: f32) -> Self {
        Self { softcap: Some(Float(cap)), ..self }
    }

    /// Multiplies each weight, after the softmax, by 0 with probability `rate`, and otherwise by
    /// `1 / (1 - rate)`. It needs `0 <= rate < 1`, and a [seed](crate::Inputs::dropout_seed) with
    /// each call's inputs. `lse` is unchanged.
    pub fn dropout(self, rate: f32) -> Self {
        Self { dropout: Float(rate), ..self }
    }

    /// Sets the relative position scheme.
    pub fn position(self, position: Position) -> Self {
        Self { position, ..self }
    }

    /// Sets which keys each query sees.
    pub fn pattern(self, pattern: Pattern) -> Self {
        Self { pattern, ..self }
    }

    /// Sets the caller's own score and visibility functions.
    pub fn custom(self, custom: Custom) -> Self {
        Self { custom, ..self }
    }

    pub(crate) fn drops_weights(&self) -> bool {
        self.dropout.0 != 0.0
    }

    /// The seed of a call that drops weights. A default would drop the same ones at every step.
    pub(crate) fn needed_seed(&self, seed: Option<u64>) -> Result<Option<u64>> {
        match seed {
            _ if !self.drops_weights() => Ok(None),
            None => Err(Error::presence("dropout_seed", "a seed for a call with dropout", "none")),
            seed => Ok(seed),
        }
    }
}
