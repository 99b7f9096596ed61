//! Tables by distance, for position schemes whose term is constant beyond some distance each way.

use std::ops::Range;

use super::{Hook, RowSums, Tables};
use crate::call::{Binder, Job, Recorder};
use crate::error::Result;
use crate::runtime::{Shader, View, pieces};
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

    /// Of a tensor with a vector for each distance, those of a band's tables.
    pub(super) fn vectors(self, band: &Band, all: &View) -> View {
        let first = self.first_vector(band);
        all.window([None, None, Some(first..first + self.width(band)), None])
    }

    /// Adds to the gradients of the queries and of `vectors`, from those of their products.
    pub(super) fn add_gradients(
        self,
        recorder: &mut Recorder<'_>,
        products: &View,
        vectors: Input,
    ) -> Result<()> {
        if let Some((target, all)) = recorder.gradient(Input::Q).zip(recorder.view(vectors.name()))
        {
            let factors = self.vectors(recorder.band, &all).swapped(2, 3);
            recorder.add_product(products, &factors, (Input::Q.gradient_name(), &target))?;
        }
        self.add_vector_gradients(recorder, products, Input::Q.name(), vectors)
    }

    /// Adds to each distance's gradient of `vectors` the operand `rows`, weighed by its column.
    pub(super) fn add_vector_gradients(
        self,
        recorder: &mut Recorder<'_>,
        weights: &View,
        rows: &'static str,
        vectors: Input,
    ) -> Result<()> {
        let Some((all, rows)) = recorder.gradient(vectors).zip(recorder.view(rows)) else {
            return Ok(());
        };
        let target = self.vectors(recorder.band, &all);
        recorder.add_product(
            &weights.swapped(2, 3),
            &rows.swapped(2, 3),
            (vectors.gradient_name(), &target),
        )
    }

    fn first_vector(self, band: &Band) -> usize {
        (self.of(band).0 + self.left as i64) as usize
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
        let first = self.first_vector(recorder.band);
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
