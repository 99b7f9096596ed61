//! Refuses random parts that would take too much time or memory, before any key is drawn.

use std::ops::Range;

use super::keys::{RowKeys, reach};
use super::random::Candidates;
use super::visibility::Visibility;
use crate::error::{Error, Result};
use crate::spec::Part;
use crate::tensor::MAX_STORED_PAIRS;

/// The most random keys or blocks of a call. A schedule has a word for each key.
const MOST_DRAWN: u64 = MAX_STORED_PAIRS as u64;
/// The most of one row, whose draw takes many times that memory while it is made.
const MOST_IN_A_ROW: u64 = 1 << 25;
/// So many in each row are allowed at any length where no draw is kept.
const ALWAYS_COUNTED: u64 = 1024;

impl Visibility {
    /// For a schedule of these rows, which visits each head of a group.
    pub(crate) fn check_scheduled_draws(&self, rows: Range<usize>) -> Result<()> {
        let heads = if self.varies_by_head() { self.shape.heads } else { self.shape.group() };
        self.check_draws(rows, heads, 0)
    }

    /// For questions about the pattern, which take a row at a time.
    pub(crate) fn check_counted_draws(&self) -> Result<()> {
        let heads = if self.varies_by_head() { self.shape.heads } else { 1 };
        self.check_draws(0..self.shape.queries, heads, ALWAYS_COUNTED)
    }

    /// Each row is visited for `heads` heads, and may draw `allowance` in any case.
    fn check_draws(&self, rows: Range<usize>, heads: usize, allowance: u64) -> Result<()> {
        let draws = self.parts().iter().filter_map(|part| {
            let &Part::Random { count, block, .. } = part else { return None };
            let size = reach(block, 1);
            let blocks = (self.key_map.end + size - 1) / size;
            Some(((count as u64).min(blocks as u64), size))
        });
        let draws: Vec<_> = draws.collect();
        let items = if self.varies_by_item { self.shape.batch } else { self.shape.batch.min(1) };
        let most = draws.iter().map(|&(count, _)| count).fold(0, u64::saturating_add);
        let bound = [items.min(self.shape.row_items()), heads, rows.len()]
            .map(|n| n as u64)
            .into_iter()
            .fold(most, u64::saturating_mul);
        if most <= allowance || (most <= MOST_IN_A_ROW && bound <= MOST_DRAWN) {
            return Ok(());
        }
        let (mut total, mut excluded) = (0_u64, RowKeys::default());
        // Under `causal` the last rows draw most, so starting there refuses soonest.
        let places = rows.rev().flat_map(|row| (0..items).map(move |item| (row, item)));
        for (row, item) in places.filter(|(row, item)| self.rows(*item).contains(row)) {
            let drawn = draws.iter().map(|&(count, size)| {
                let positions = self.position(item, row).div_euclid(size);
                Candidates::new(self.of(item), size, positions, &mut excluded).len().min(count)
            });
            let drawn = drawn.fold(0, u64::saturating_add);
            total = total.saturating_add(drawn.saturating_mul(heads as u64));
            if drawn > MOST_IN_A_ROW || total > MOST_DRAWN {
                let expected = format!(
                    "at most {MOST_DRAWN} random keys or blocks in a call, and {MOST_IN_A_ROW} in a row"
                );
                return Err(Error::limit(
                    "pattern",
                    expected,
                    format!("up to {bound}, at {most} in a row"),
                ));
            }
        }
        Ok(())
    }
}
