//! Tables by distance, for position schemes whose term is constant beyond some distance each way.

use super::vectors::Vectors;
use super::{Hook, RowSums, Tables};
use crate::call::Recorder;
use crate::error::Result;
use crate::runtime::View;
use crate::schedule::Band;
use crate::spec::Input;

/// Each record's gradients of what it looked up.
pub(super) const GRADIENT_TABLES: &str = "gradient_tables";
/// Those of a term that fills them.
pub(super) const GRADIENT_HOOKS: [Hook; 2] = [Hook::KeepGradients, Hook::TallyGradients];

/// How far to the left and to the right a term still changes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reach {
    pub(super) left: usize,
    pub(super) right: usize,
}

impl Reach {
    /// The distances from `-left` to `right`.
    pub(super) fn distances(self) -> usize {
        self.left.saturating_add(self.right).saturating_add(1)
    }

    /// The least and the greatest distance that a band needs a term for.
    pub(super) fn of(self, band: &Band) -> (i64, i64) {
        let [left, right] = [self.left, self.right].map(|side| side.try_into().unwrap_or(i64::MAX));
        (band.distances.0.clamp(-left, right), band.distances.1.clamp(-left, right))
    }

    /// The columns of a band's tables.
    pub(super) fn width(self, band: &Band) -> usize {
        let (lowest, highest) = self.of(band);
        (highest - lowest + 1) as usize
    }

    /// Reserves so many tables, and returns their words.
    pub(super) fn lay_out(self, band: &Band, count: usize, tables: &mut Tables) -> u64 {
        let ((lowest, highest), stride) = (self.of(band), self.width(band).next_multiple_of(4));
        tables.params.set("lowest", lowest);
        tables.params.set("highest", highest);
        tables.params.set("table_stride", stride);
        let words = count as u64 * stride as u64;
        tables.reserve("distance_tables", words);
        words
    }

    /// Reserves another table for each record, of the same distances.
    pub(super) fn lay_out_more(self, band: &Band, name: &'static str, tables: &mut Tables) {
        tables.reserve(
            name,
            band.record_numbers() as u64 * self.width(band).next_multiple_of(4) as u64,
        );
    }

    /// Such tables as `[items, heads, rows, distances]`.
    pub(super) fn view(self, recorder: &Recorder<'_>, tables: &Tables, name: &str) -> View {
        let width = self.width(recorder.band);
        recorder.table(tables.area(name).start, width.next_multiple_of(4), width)
    }

    /// The tables that a hook has kept, once the first or the second `tally` is added to their ends.
    pub(super) fn kept(
        self,
        recorder: &mut Recorder<'_>,
        tables: &Tables,
        name: &'static str,
        sums: &RowSums,
        tally: usize,
    ) -> Result<View> {
        let kept = self.view(recorder, tables, name);
        let column =
            |view: &View, column| view.window([None, None, None, Some(column..column + 1)]);
        for (end, cell) in [0, self.width(recorder.band) - 1].into_iter().enumerate() {
            if let Some(tallies) = &sums.tallies {
                recorder
                    .add_sum(&column(tallies, 2 * tally + end), (name, &column(&kept, cell)))?;
            }
        }
        Ok(kept)
    }

    /// Of an input with a vector for each distance, those of a band's tables.
    pub(super) fn vectors(self, band: &Band, input: Input) -> Vectors {
        let first = (self.of(band).0 + self.left as i64) as usize;
        Vectors { input, rows: first..first + self.width(band) }
    }
}
