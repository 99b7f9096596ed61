//! Sums and products of a region's tensors, by which terms find their gradients.

use super::recorder::TABLES_SCRATCH;
use super::{Binder, Operand, Recorder};
use crate::error::{Error, Result};
use crate::runtime::{Factors, Named, Scratch, Shader, Storage, Summation, View, product_shader};
use crate::spec::Input;
use crate::tensor::{Element, Layout};

impl Binder<'_> {
    /// The pass that lets [`Recorder::add_product`] take an operand as its factors, if the call has it.
    pub(crate) fn product_with(&self, operand: &'static str) -> Option<(&'static str, Shader)> {
        let factors = self.scalars(operand)?;
        Some((factors.element.name(), (self.product)(product_shader(Storage::FLOATS, factors), 64)))
    }
}

impl Recorder<'_> {
    /// The region's part of the operand in a role, if the call has it.
    pub(crate) fn view(&self, role: &'static str) -> Option<View> {
        let (Operand { layout, axes, .. }, view) = self.in_role(role)?;
        Some(view.with_layout(layout.window(self.window(*axes, &(0..self.call.shape.keys)))))
    }

    /// The region's part of an input's gradient, in f32, if that is wanted.
    pub(crate) fn gradient(&self, input: Input) -> Option<View> {
        self.view(input.gradient_name())
    }

    /// `[items, heads, rows, columns]` in the tables, whose records lie `stride` words apart.
    pub(crate) fn table(&self, first_word: u64, stride: usize, columns: usize) -> View {
        let layout = self.by_record(stride).with_offset(first_word as usize);
        Self::in_tables(layout.window([None, None, None, Some(0..columns)]))
    }

    pub(crate) fn in_tables(layout: Layout) -> View {
        View::scratch(TABLES_SCRATCH, layout)
    }

    /// `[items, heads, rows, columns]`, in f32.
    pub(crate) fn by_record(&self, columns: usize) -> Layout {
        let region = &self.band.region;
        Layout::new(
            Element::F32,
            [region.row_items(), region.heads().len(), region.rows.len(), columns],
        )
    }

    /// An f32 tensor of zeros in a scratch buffer of its own.
    pub(crate) fn zeros(&mut self, name: &'static str, layout: Layout) -> Result<View> {
        let view = View::scratch(Scratch(name), layout);
        Summation::of_floats(self.runtime)?.clear(self.commands, (name, &view))?;
        Ok(view)
    }

    /// As [`Summation::add`], on f32.
    pub(crate) fn add_sum(&mut self, source: &View, target: Named<'_>) -> Result<()> {
        Summation::of_floats(self.runtime)?.add(self.commands, source, target)
    }

    /// As [`Commands::add_product`](crate::runtime::Commands::add_product), on f32 gradients.
    pub(crate) fn add_product(
        &mut self,
        gradients: &View,
        factors: &View,
        target: Named<'_>,
    ) -> Result<()> {
        self.add_product_by(factors.layout().element().name(), [gradients, factors], target)
    }

    /// The same with the [`product_shader`] of a job.
    pub(crate) fn add_product_by(
        &mut self,
        job: &str,
        tensors: [&View; 2],
        target: Named<'_>,
    ) -> Result<()> {
        let unplanned = || Error::element(target.0, "inputs of the planned types", job);
        let pipeline = self.pipeline(job).ok_or_else(unplanned)?;
        self.commands.add_product(self.runtime, pipeline, tensors, Factors::MayBeUnseen, target)
    }
}
