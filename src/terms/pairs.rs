//! A gradient for each pair of a band, for terms whose tables do not go by distance alone.

use std::ops::Range;

use super::{Tables, pass};
use crate::call::{Job, Recorder};
use crate::error::Result;
use crate::runtime::{LOOP_BUDGET, LaunchGrid, Shader, View, pieces};
use crate::schedule::Band;

/// The name of the tables, which have a line for each record and a number for each of the band's slots.
#[derive(Clone, Copy)]
pub(super) struct Pairs(pub(super) &'static str);

impl Pairs {
    pub(super) fn lay_out(self, band: &Band, tables: &mut Tables) {
        tables.reserve(self.0, band.record_numbers() as u64 * band.slots.len() as u64);
    }

    /// As `[items, heads, rows, slots]`.
    pub(super) fn view(self, recorder: &Recorder<'_>, tables: &Tables) -> View {
        let slots = recorder.band.slots.len();
        recorder.table(tables.area(self.0).start, slots, slots)
    }

    /// A pass of a term that includes `terms/shared/fold.wgsl`.
    pub(super) fn folding(term: &'static str, by_keys: bool) -> Shader {
        pass(term, "fold").define("writes_words", true).define("by_keys", by_keys)
    }

    /// Sums each record's pairs, or each key's, into the line of `cells` that it has in `area`.
    pub(super) fn fold(
        self,
        recorder: &mut Recorder<'_>,
        tables: &Tables,
        job: Job,
        (area, cells): (Range<u64>, usize),
        by_keys: bool,
    ) -> Result<()> {
        let band = recorder.band;
        let keys = band.region.items.len() * band.region.heads().len() * band.slots.len();
        let (lines, others) = if by_keys {
            (keys, band.region.rows.clone())
        } else {
            (band.records(), band.slots.clone())
        };
        let job = job
            .with("pairs", tables.area(self.0).start)
            .with("folded", area.start)
            .with("cells", cells);
        for others in pieces(others, LOOP_BUDGET / 16) {
            let job = job
                .clone()
                .with("lines", lines)
                .with("first_other", others.start)
                .with("end_other", others.end);
            recorder.run(job, LaunchGrid::plain(lines, 4 * others.len()))?;
        }
        Ok(())
    }
}
