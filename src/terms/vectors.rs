//! Position vectors, whose products with each query make a table for each record.

use std::ops::Range;

use crate::call::{Binder, Job, Recorder};
use crate::error::Result;
use crate::runtime::{Shader, View, pieces};
use crate::spec::Input;

/// The rows of an input `[H or 1, vectors, size]` that are the columns of a band's tables.
pub(super) struct Vectors {
    pub(super) input: Input,
    pub(super) rows: Range<usize>,
}

impl Vectors {
    /// Completes a pass that includes `terms/shared/vectors.wgsl`, for at most so many vectors.
    pub(super) fn pass(
        shader: Shader,
        binder: &Binder<'_>,
        input: Input,
        count: usize,
    ) -> (&'static str, Shader) {
        let shader =
            shader.reads("q", binder.quads("q")).reads("vectors", binder.quads(input.name()));
        (input.name(), (binder.product)(shader, count))
    }

    /// A job for each piece of the columns, with the length of the piece. Pieces are whole quads,
    /// at most `longest`, and fit a binding.
    pub(super) fn jobs(&self, recorder: &Recorder<'_>, longest: usize) -> Vec<(Job, usize)> {
        let (name, first) = (self.input.name(), self.rows.start);
        let Some(layout) = recorder.part(name) else { return Vec::new() };
        let fitting = layout.fitting_length(2, recorder.runtime.limits().tensor_bytes());
        let job = |columns: Range<usize>| {
            let rows = first + columns.start..first + columns.end;
            let job = Job::new(name)
                .with("first_column", columns.start)
                .with("columns", columns.len())
                .with("first_vector", rows.start);
            (job.binding("vectors", name, [None, None, Some(rows), None]), columns.len())
        };
        pieces(0..self.rows.len(), (fitting.min(longest) / 4).max(1) * 4).map(job).collect()
    }

    /// Fills each record's table with the product of its query and each vector.
    pub(super) fn multiply(&self, recorder: &mut Recorder<'_>) -> Result<()> {
        let head_size = recorder.call.shape.head_size;
        let mut jobs = self.jobs(recorder, usize::MAX).into_iter();
        jobs.try_for_each(|(job, columns)| recorder.run_product(job, columns, head_size))
    }

    /// If the call has the input.
    pub(super) fn view(&self, recorder: &Recorder<'_>) -> Option<View> {
        recorder.view(self.input.name()).map(|all| self.within(&all))
    }

    /// If it is wanted.
    pub(super) fn gradient(&self, recorder: &Recorder<'_>) -> Option<View> {
        recorder.gradient(self.input).map(|all| self.within(&all))
    }

    /// Adds to the gradients of the queries and of the vectors, from those of their products.
    pub(super) fn add_gradients(&self, recorder: &mut Recorder<'_>, products: &View) -> Result<()> {
        if let Some((target, vectors)) = recorder.gradient(Input::Q).zip(self.view(recorder)) {
            recorder.add_product(
                products,
                &vectors.swapped(2, 3),
                (Input::Q.gradient_name(), &target),
            )?;
        }
        self.add_own_gradients(recorder, products, Input::Q.name())
    }

    /// Adds to each vector's gradient the operand `rows`, weighed by that vector's column.
    pub(super) fn add_own_gradients(
        &self,
        recorder: &mut Recorder<'_>,
        weights: &View,
        rows: &'static str,
    ) -> Result<()> {
        let Some((target, rows)) = self.gradient(recorder).zip(recorder.view(rows)) else {
            return Ok(());
        };
        recorder.add_product(
            &weights.swapped(2, 3),
            &rows.swapped(2, 3),
            (self.input.gradient_name(), &target),
        )
    }

    fn within(&self, all: &View) -> View {
        all.window([None, None, Some(self.rows.clone()), None])
    }
}
