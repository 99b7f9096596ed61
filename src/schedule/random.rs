//! Finds the keys behind a draw's ranks without listing the candidates.

use super::keys::{RowKeys, Span};
use super::visibility::Visibility;
use crate::spec::draw_ranks;

/// The blocks of `size` keys that are drawn for the block of positions `positions`, ascending.
pub(super) fn draw_blocks(
    visibility: &Visibility,
    count: usize,
    size: i64,
    seed: u64,
    positions: i64,
    excluded: &mut RowKeys,
) -> Vec<i64> {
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
    let skipped = excluded.len();
    let ranks = draw_ranks(seed, positions, (blocks - skipped) as u64, count);
    ranks.into_iter().map(|rank| nth_outside(excluded, skipped, rank as i64)).collect()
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
