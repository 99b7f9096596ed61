//! What a selection ranks keys by.

/// The scores by which `Engine::select` chooses each list's keys or blocks.
///
/// All but [`Given`](Self::Given) are computed from the `q` and `k` of the inputs, a few rows at a time.
/// The heads that share a list are summed, and must then share a key head too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Scores<T> {
    /// The caller's own, `[B, G, ceil(Lq / rows), ceil(Lk / block)]`, in any float type. At or below
    /// -1e30, a score keeps its block out of the list.
    Given(T),
    /// DeepSeek's indexer: the sum over heads of `weights[b, h, row] * relu(q·k)`, with weights of shape
    /// `[B, H, Lq]`. The selected part must have single rows and single keys.
    Indexer(T),
    /// The sum of a list's queries, times the mean of a block's keys, as in MoBA and VSA.
    ///
    /// Under `causal`, the blocks of the list's own positions rank first, since their means would show
    /// later keys.
    MeanKeys,
    /// As [`MeanKeys`](Self::MeanKeys), with Quest's score: the most that `q·k` could be, given the least
    /// and the greatest number in each column of the block.
    KeyBounds,
}

impl<T> Scores<T> {
    pub(crate) fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> Scores<U> {
        match self {
            Self::Given(scores) => Scores::Given(convert(scores)),
            Self::Indexer(weights) => Scores::Indexer(convert(weights)),
            Self::MeanKeys => Scores::MeanKeys,
            Self::KeyBounds => Scores::KeyBounds,
        }
    }

    /// The tensor that it brings, with its name in errors and shaders.
    pub(crate) fn tensor(&self) -> Option<(&'static str, &T)> {
        match self {
            Self::Given(scores) => Some(("scores", scores)),
            Self::Indexer(weights) => Some(("weights", weights)),
            Self::MeanKeys | Self::KeyBounds => None,
        }
    }

    /// The vectors into which a block's keys are pooled.
    pub(crate) fn pooled_vectors(&self) -> usize {
        match self {
            Self::Given(_) | Self::Indexer(_) => 0,
            Self::MeanKeys => 1,
            Self::KeyBounds => 2,
        }
    }
}
