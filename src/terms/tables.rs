//! The one binding in which all terms keep their tables, and copies of their small inputs.

use std::ops::Range;

use crate::call::{Binder, Call, Job, Recorder, TABLES};
use crate::error::Result;
use crate::runtime::{LaunchGrid, Params, Shader};
use crate::schedule::{Band, Needs};
use crate::spec::Input;
use crate::tensor::Window;

/// A hash of the copies that visibility depends on. It lies with them.
pub(crate) const FINGERPRINT: &str = "fingerprint";

/// Where a band's tables lie, and the other parameters of its terms.
#[derive(Debug, Default)]
pub(crate) struct Tables {
    pub(crate) params: Params,
    /// The quads of the schedule in which the visibility pass remembers its answers, if it does.
    pub(crate) remembered: Range<usize>,
    /// In words.
    areas: Vec<(&'static str, Range<u64>)>,
    /// The word from which the tables start as zeros.
    first_zero: u64,
    /// In bytes, as [`Needs`] has them.
    pub(super) copies: u64,
    key_tables: u64,
}

impl Tables {
    /// Sets aside whole quads for so many words. The parameter `name` is the first of them.
    pub(crate) fn reserve(&mut self, name: &'static str, words: u64) {
        let start = self.bytes() / 4;
        self.params.set(name, start);
        self.areas.push((name, start..start + words.next_multiple_of(4)));
    }

    /// The same for a table with a line for each key.
    pub(super) fn reserve_by_key(&mut self, name: &'static str, words: u64) {
        self.reserve(name, words);
        self.key_tables += 4 * words;
    }

    pub(crate) fn area(&self, name: &str) -> Range<u64> {
        let found = self.areas.iter().find(|(known, _)| *known == name);
        found.map(|(_, words)| words.clone()).unwrap_or_default()
    }

    /// Has the tables that are reserved from now on start as zeros.
    pub(super) fn start_zeros(&mut self) {
        self.first_zero = self.bytes() / 4;
    }

    pub(super) fn zeros(&self) -> Range<u64> {
        self.first_zero..self.bytes() / 4
    }

    /// A band's needs with these tables.
    pub(crate) fn needs(&self, band: &Band) -> Needs {
        Needs {
            tables: self.bytes(),
            copies: self.copies,
            key_tables: self.key_tables,
            ..band.needs
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.areas.last().map_or(0, |(_, words)| 4 * words.end)
    }
}

/// An input `[H, columns]` that hooks read from the tables, with `small_quad`, so that it takes no
/// binding of theirs. The input's name is the parameter that says where it lies.
pub(super) struct SmallInput(pub(super) Input);

impl SmallInput {
    pub(super) fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables) {
        let words = band.region.heads().len() * self.columns(call).next_multiple_of(4);
        tables.reserve(self.0.name(), words as u64);
    }

    pub(super) fn pass(&self, binder: &Binder<'_>) -> (&'static str, Shader) {
        let shader = Binder::on_band("terms/shared/copy").buffer(TABLES, true);
        (self.0.name(), shader.reads("small", binder.quads(self.0.name())))
    }

    pub(super) fn copy(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        let (name, columns) = (self.0.name(), self.columns(recorder.call));
        let job = Job::new(name).with("area", tables.area(name).start).with("columns", columns);
        let quads = recorder.band.region.heads().len() * columns.div_ceil(4);
        recorder.run(job.binding("small", name, Window::default()), LaunchGrid::plain(quads, 8))
    }

    fn columns(&self, call: &Call) -> usize {
        call.layout(self.0.name()).map_or(0, |layout| layout.dims()[3])
    }
}
