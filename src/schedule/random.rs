//! Finds the keys behind a draw's ranks without listing the candidates.

use super::keys::{RowKeys, Span};
use super::visibility::Visibility;
use crate::spec::draw_ranks;

/// The blocks of `size` keys that a block of positions draws from.
pub(super) struct Candidates<'a> {
    /// The blocks that windows and global tokens name.
    excluded: &'a RowKeys,
    /// The blocks that `causal` allows.
    blocks: i64,
    positions: i64,
}

impl<'a> Candidates<'a> {
    /// For the block of positions `positions`. `excluded` is memory to work in.
    pub(super) fn new(
        visibility: &Visibility,
        size: i64,
        positions: i64,
        excluded: &'a mut RowKeys,
    ) -> Self {
        let (first, last) = (positions * size, positions * size + size - 1);
        let end = visibility.allowed_end(last);
        let blocks = (end + size - 1) / size;
        excluded.clear();
        excluded.plain.extend(&visibility.tokens);
        if size == 1 {
            visibility.add_windows(first, excluded);
        } else {
            add_windows_of_block(visibility, first, last, end, &mut excluded.plain);
            excluded.settle(end);
            for span in &mut excluded.plain {
                (span.start, span.end) = (span.start / size, (span.end + size - 1) / size);
            }
            excluded.settle(blocks);
        }
        Self { excluded, blocks, positions }
    }

    pub(super) fn len(&self) -> u64 {
        (self.blocks - self.excluded.len()) as u64
    }

    /// Whether a draw of `count` takes them all, and so need not be made.
    pub(super) fn are_all_taken(&self, count: usize) -> bool {
        count as u64 >= self.len()
    }

    /// The blocks that are drawn, ascending.
    pub(super) fn draw(&self, count: usize, seed: u64) -> Vec<i64> {
        let skipped = self.excluded.len();
        let ranks = draw_ranks(seed, self.positions, (self.blocks - skipped) as u64, count);
        ranks.into_iter().map(|rank| nth_outside(self.excluded, skipped, rank as i64)).collect()
    }

    /// The same in spans of blocks, for blocks of several keys.
    pub(super) fn draw_spans(&self, count: usize, seed: u64) -> Vec<Span> {
        let mut spans = Vec::new();
        if self.are_all_taken(count) {
            Span::plain(0..self.blocks).subtract(&self.excluded.plain, &mut spans);
        } else {
            spans.extend(self.draw(count, seed).into_iter().map(|at| Span::plain(at..at + 1)));
        }
        spans
    }
}

/// Adds every key that a window names for some position in `first..=last`.
fn add_windows_of_block(
    visibility: &Visibility,
    first: i64,
    last: i64,
    end: i64,
    keys: &mut Vec<Span>,
) {
    let ends = visibility.block_windows(first).zip(visibility.block_windows(last));
    keys.extend(ends.map(|(low, high)| Span::plain(low.start..high.end)));
    let size = last - first + 1;
    for (&dilation, &(left, right)) in &visibility.windows {
        if dilation <= size {
            keys.push(Span::plain(first - left..last + right + 1));
        } else {
            let starts = (first - left).max(1 - size)..(first + right + 1).min(end);
            let starts = Span::through(first, dilation, starts);
            keys.extend(starts.iter().flat_map(Span::keys).map(|at| Span::plain(at..at + size)));
        }
    }
}

/// The `rank`th number that is not among the `skipped` ones in `excluded`.
fn nth_outside(excluded: &RowKeys, skipped: i64, rank: i64) -> i64 {
    let (mut low, mut high) = (rank, rank + skipped);
    while low < high {
        let middle = low + (high - low) / 2;
        if middle - excluded.len_below(middle + 1) >= rank {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}
