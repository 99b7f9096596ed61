//! The patterns of published models, by their papers' parameters.

use super::{Part, Pattern};

impl Pattern {
    /// Longformer (Beltagy et al.): a window of `window / 2` keys on each side, `dilation` apart,
    /// and global tokens. The base checkpoint has a window of 512 and a dilation of 1.
    pub fn longformer(
        window: usize,
        dilation: usize,
        global_tokens: impl IntoIterator<Item = usize>,
    ) -> Self {
        Self::dilated_window(window / 2, window / 2, dilation) | Self::global(global_tokens)
    }

    /// BigBird (Zaheer et al.) token by token: a window of `window / 2` keys on each side, the
    /// first `global` tokens, and `random` keys for each query.
    pub fn bigbird(window: usize, global: usize, random: usize, seed: u64) -> Self {
        Self::bigbird_blocks(1, window, global, random, seed)
    }

    /// BigBird in blocks of `block` tokens: `window / 2` blocks on each side of the query's own,
    /// the first `global` blocks, and `random` blocks for each block of queries. The paper's base
    /// model has blocks of 64, a window of 3, 2 global blocks and 3 random ones.
    ///
    /// To reproduce a checkpoint's own random blocks, use [`blocks`](Self::blocks).
    pub fn bigbird_blocks(
        block: usize,
        window: usize,
        global: usize,
        random: usize,
        seed: u64,
    ) -> Self {
        Self::of(Part::BlockWindow { size: block, each_side: window / 2 })
            | Self::of(Part::LeadingGlobal(global.saturating_mul(block)))
            | Self::random_blocks(random, block, seed)
    }
}
