//! Tables by distance, for position schemes whose term is constant beyond some distance each way.

use std::ops::Range;

use super::Tables;
use crate::call::{Binder, Job, Recorder};
use crate::error::Result;
use crate::runtime::{Shader, pieces};
use crate::schedule::Band;
use crate::spec::Input;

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
    fn of(self, band: &Band) -> (i64, i64) {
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

    /// For an input with a vector for each distance: a job for each piece of a band's columns, with
    /// the length of the piece. Pieces are whole quads, at most `longest`, and fit a binding.
    pub(super) fn jobs(
        self,
        recorder: &Recorder<'_>,
        vectors: Input,
        longest: usize,
    ) -> Vec<(Job, usize)> {
        let Some(layout) = recorder.part(vectors.name()) else { return Vec::new() };
        let fitting = layout.fitting_length(2, recorder.runtime.limits().tensor_bytes());
        let first = (self.of(recorder.band).0 + self.left as i64) as usize;
        let job = |columns: Range<usize>| {
            let rows = first + columns.start..first + columns.end;
            let job = Job::new(vectors.name())
                .with("first_column", columns.start)
                .with("columns", columns.len())
                .with("first_vector", rows.start);
            (job.binding("vectors", vectors.name(), [None, None, Some(rows), None]), columns.len())
        };
        pieces(0..self.width(recorder.band), (fitting.min(longest) / 4).max(1) * 4)
            .map(job)
            .collect()
    }

    /// Completes a pass that includes `terms/shared/vectors.wgsl`.
    pub(super) fn vector_pass(
        self,
        shader: Shader,
        binder: &Binder<'_>,
        vectors: Input,
    ) -> (&'static str, Shader) {
        let shader =
            shader.reads("q", binder.quads("q")).reads("vectors", binder.quads(vectors.name()));
        (vectors.name(), (binder.product)(shader, self.distances()))
    }

    /// Fills each record's table with the product of its query and each distance's vector.
    pub(super) fn multiply(self, recorder: &mut Recorder<'_>, vectors: Input) -> Result<()> {
        let head_size = recorder.call.shape.head_size;
        let mut jobs = self.jobs(recorder, vectors, usize::MAX).into_iter();
        jobs.try_for_each(|(job, columns)| recorder.run_product(job, columns, head_size))
    }
}
