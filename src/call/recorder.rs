//! Adds the dispatches of one band to a call's commands.

use std::ops::Range;

use super::{Call, OUTPUT, Operand, global_name};
use crate::error::Result;
use crate::runtime::{
    Commands, LOOP_WATCH, LaunchGrid, LoopWatch, Param, Params, Pipeline, Resource, Runtime,
    Scratch, View,
};
use crate::schedule::{Axes, Axis, Band, TaskList};
use crate::spec::Input;
use crate::tensor::{Layout, Window};

/// The binding that all terms share for their tables and their small inputs.
pub(crate) const TABLES: &str = "tables";
pub(crate) const PREPARED: &str = "prepared";
/// What the device makes of a selected part's lists.
pub(crate) const SELECTION: &str = "selection";
pub(super) const TABLES_SCRATCH: Scratch = Scratch(TABLES);
const SCORES_SCRATCH: Scratch = Scratch("scores");
const LEAST_STEP_BYTES: u64 = 256 << 10;
const MOST_ROUNDED_BYTES: u64 = 16 << 20;

/// A plan's pipelines by their job: those for most rows, and those for global rows.
#[derive(Debug, Default)]
pub(crate) struct Pipelines(pub(crate) [Vec<(&'static str, Pipeline)>; 2]);

pub(crate) struct Recorder<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) call: &'a Call,
    /// In the order of the call's operands.
    pub(crate) views: &'a [&'a View],
    /// The gradients that kernels write once and for all, in place of adding to their f32 sums.
    pub(crate) finished: &'a [(Input, View)],
    pub(crate) pipelines: &'a Pipelines,
    pub(crate) band: &'a Band,
    /// Whether no band comes before it.
    pub(crate) is_first: bool,
    pub(crate) schedule: Resource<'a>,
    /// Those that all the band's dispatches share.
    pub(crate) params: &'a Params,
    pub(crate) loop_watch: Option<&'a LoopWatch>,
    pub(crate) commands: &'a mut Commands,
}

/// One dispatch. Its shader gets the region's part of each tensor, and indexes it as the whole.
#[derive(Clone)]
#[must_use]
pub(crate) struct Job {
    name: &'static str,
    params: Params,
    slots: Option<Range<usize>>,
    /// The bindings that do not get the operand of their own name.
    bindings: Vec<(&'static str, Substitute)>,
    writes_output: bool,
    /// Whether its schedule is the one in the selection, with the tasks that the device has written.
    is_selected: bool,
}

#[derive(Clone)]
enum Substitute {
    /// With where it is narrower than the region's part.
    Operand(&'static str, Window),
    /// A tensor of the region's items, heads and rows.
    View(View),
    /// A tensor with the shape of an operand.
    Twin(&'static str, View),
    /// The first bytes of a scratch buffer.
    Scratch(Scratch, u64),
}

impl Job {
    pub(crate) fn new(name: &'static str) -> Self {
        Self {
            name,
            params: Params::default(),
            slots: None,
            bindings: Vec::new(),
            writes_output: false,
            is_selected: false,
        }
    }

    /// The same parameters and bindings for another shader.
    pub(crate) fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(crate) fn with(self, name: &'static str, value: impl Into<Param>) -> Self {
        Self { params: self.params.with(name, value), ..self }
    }

    /// Binds only these slots of the tensors that go by key.
    pub(crate) fn on_slots(self, slots: Range<usize>) -> Self {
        Self { slots: Some(slots), ..self }
    }

    /// Gives a binding an operand of another name, or less of it.
    pub(crate) fn binding(
        mut self,
        binding: &'static str,
        operand: &'static str,
        window: Window,
    ) -> Self {
        self.bindings.push((binding, Substitute::Operand(operand, window)));
        self
    }

    /// Gives a binding a tensor whose first three axes are the region's items, heads and rows, or 1.
    pub(crate) fn viewing(mut self, binding: &'static str, view: View) -> Self {
        self.bindings.push((binding, Substitute::View(view)));
        self
    }

    /// Gives a binding a tensor that has the shape of an operand, in its place.
    pub(crate) fn replacing(
        mut self,
        binding: &'static str,
        operand: &'static str,
        view: View,
    ) -> Self {
        self.bindings.push((binding, Substitute::Twin(operand, view)));
        self
    }

    /// Gives a binding so many bytes of a scratch buffer.
    pub(crate) fn on_scratch(
        mut self,
        binding: &'static str,
        scratch: Scratch,
        bytes: u64,
    ) -> Self {
        self.bindings.push((binding, Substitute::Scratch(scratch, bytes)));
        self
    }

    pub(crate) fn writing_output(self, writes_output: bool) -> Self {
        Self { writes_output, ..self }
    }
}

impl<'a> Recorder<'a> {
    /// The pipeline of a job, unless the call has no use for the job.
    pub(super) fn pipeline(&self, job: &str) -> Option<&'a Pipeline> {
        let mut pipelines = self.pipelines.0[usize::from(self.band.is_global)].iter();
        pipelines.find(|(name, _)| *name == job).map(|(_, pipeline)| pipeline)
    }

    /// The operand that takes a role in this band, with its whole view, if the call has it.
    pub(super) fn in_role(&self, name: &'static str) -> Option<(&'a Operand, &'a View)> {
        let is_apart = self.band.is_global && self.call.has(Input::QGlobal);
        let name = if is_apart { global_name(name) } else { name };
        self.call
            .operands
            .iter()
            .zip(self.views.iter().copied())
            .find(|(operand, _)| operand.name == name)
    }

    /// The region's part of an operand, if the call has it.
    pub(crate) fn part(&self, name: &str) -> Option<Layout> {
        let Operand { layout, axes, .. } = self.call.operand(name)?;
        Some(layout.window(self.window(*axes, &(0..self.call.shape.keys))))
    }

    /// The part of a tensor that lies in the region and in these slots.
    pub(super) fn window(&self, axes: Axes, slots: &Range<usize>) -> Window {
        let slots = if holds_keys(axes) { &self.call.storage().rows_of(slots) } else { slots };
        self.band.region.window(axes, slots)
    }

    /// A job for a shader that includes `band/task.wgsl`.
    pub(crate) fn on_tasks(&self, job: Job, list: &TaskList) -> Job {
        let is_selected = list.selected.is_some();
        Job { is_selected, ..job }
            .on_slots(self.band.region.chunk(list.chunk))
            .with("sheets", if is_selected { self.sheets() } else { [0; 4] })
            .with("series", list.series.0)
            .with("series_count", list.series.1)
            .with("tasks", list.tasks)
            .with("bundle", list.bundle)
    }

    /// The quad of the selection's first sheet, the quads from there to those of the next item and of the
    /// next key head, and the sheets of each item.
    pub(crate) fn sheets(&self) -> [usize; 4] {
        let Some(selection) = &self.band.selection else { return [0; 4] };
        let ([items, heads], quads) = (selection.sheets, selection.sheet_quads() as usize);
        let stride = |sheets: usize, quads| if sheets > 1 { quads } else { 0 };
        [
            self.band.needs.schedule as usize / 16,
            stride(items, heads * quads),
            stride(heads, quads),
            heads,
        ]
    }

    pub(crate) fn clear_state(&mut self) -> Result<()> {
        self.commands.clear(self.runtime, Scratch::WORK, 0..self.band.needs.state)
    }

    /// `words` are whole quads.
    pub(crate) fn clear_tables(&mut self, words: Range<u64>) -> Result<()> {
        self.commands.clear(self.runtime, TABLES_SCRATCH, 4 * words.start..4 * words.end)
    }

    /// A job for a shader that includes `band/strips.wgsl`.
    pub(crate) fn on_strips(&self, job: Job) -> Job {
        job.with("strips", self.band.strips.0).with("strip_count", self.band.strips.1)
    }

    /// Runs such a shader's matrix product, for so many columns and so long an inner axis.
    pub(crate) fn run_product(&mut self, job: Job, columns: usize, inner: usize) -> Result<()> {
        let blocks = self.band.strips.1 * self.band.repeats();
        self.run_blocks(self.on_strips(job), |_| blocks, columns, inner)
    }

    /// The same for any matrix product. `blocks` says how many blocks of so many rows it has.
    pub(crate) fn run_blocks(
        &mut self,
        job: Job,
        blocks: impl FnOnce(usize) -> usize,
        columns: usize,
        inner: usize,
    ) -> Result<()> {
        let Some(pipeline) = self.pipeline(job.name) else { return Ok(()) };
        let [block_rows, block_columns] =
            ["block_rows", "columns"].map(|name| pipeline.shader.number(name));
        let workgroups = blocks(block_rows) * columns.div_ceil(block_columns);
        self.run(
            job,
            LaunchGrid { workgroups, work: (block_rows * block_columns) as u64 * inner as u64 },
        )
    }

    /// The bytes to bind for a need. A step's grow with its keys, and its bindings should seldom change.
    fn room(&self, need: u64) -> Range<u64> {
        let rounded = need.next_power_of_two().max(LEAST_STEP_BYTES);
        let most = MOST_ROUNDED_BYTES.min(self.runtime.limits().binding_bytes);
        0..if self.commands.is_step && rounded <= most { rounded } else { need }
    }

    /// Dispatches a job, if the call has it.
    pub(crate) fn run(&mut self, job: Job, grid: LaunchGrid) -> Result<()> {
        let Some(pipeline) = self.pipeline(job.name) else { return Ok(()) };
        let Self { band, call, .. } = *self;
        let (slots, region) = (job.slots.clone().unwrap_or(0..call.shape.keys), &band.region);
        let tensor = |name: &'static str, narrower: &Window, twin: Option<&View>| {
            let (&Operand { name, layout, axes, .. }, view) =
                self.in_role(name).expect("a plan's shaders bind only tensors that its calls have");
            let (view, layout) = twin.map_or((view, layout), |twin| (twin, *twin.layout()));
            let of_region = self.window(axes, &slots);
            let window: Window =
                std::array::from_fn(|axis| narrower[axis].clone().or(of_region[axis].clone()));
            let mut origin =
                window.each_ref().map(|range| range.as_ref().map_or(0, |range| range.start));
            origin[2] += if holds_keys(axes) { call.storage().first_key() } else { 0 };
            Resource::Tensor { name, view: view.with_layout(layout.window(window)), origin }
        };
        let selection =
            || Resource::Scratch(Scratch(SELECTION), self.room(band.needs.whole_selection()));
        let resource = |name| match (name, job.bindings.iter().find(|(known, _)| *known == name)) {
            (_, Some((_, Substitute::Operand(operand, window)))) => tensor(operand, window, None),
            (_, Some((_, Substitute::Twin(operand, view)))) => {
                tensor(operand, &Window::default(), Some(view))
            }
            (_, Some((_, Substitute::View(view)))) => {
                let origin = [region.items.start, region.heads().start, region.rows.start, 0];
                Resource::Tensor { name, view: view.clone(), origin }
            }
            (_, Some(&(_, Substitute::Scratch(scratch, bytes)))) => {
                Resource::Scratch(scratch, 0..bytes)
            }
            (SELECTION, _) => selection(),
            ("schedule", _) if job.is_selected => selection(),
            ("schedule", _) => self.schedule.clone(),
            (LOOP_WATCH, _) if let Some(watch) = self.loop_watch => watch.resource(),
            ("state", _) => Resource::Scratch(Scratch::WORK, self.room(band.needs.state.max(16))),
            (TABLES, _) => Resource::Scratch(TABLES_SCRATCH, self.room(band.needs.tables.max(16))),
            (PREPARED, _) => Resource::Scratch(Scratch(PREPARED), 0..band.needs.prepared),
            ("scores", _) => Resource::Scratch(SCORES_SCRATCH, 0..band.needs.scores),
            // A shader that could write the output, but this time does not, still needs a buffer.
            (OUTPUT, _) if !job.writes_output => Resource::Scratch(SCORES_SCRATCH, 0..16),
            _ => tensor(name, &Window::default(), None),
        };
        let params = self.params.clone().and(&job.params);
        let params = params
            .with("first_slot", slots.start)
            .with("end_slot", slots.end)
            .with("writes_output", job.writes_output);
        let mut added = Commands::new(self.runtime);
        added.dispatch(pipeline, &params, grid, resource)?;
        if self.commands.is_step {
            // A later step may need that buffer, and a warm one should create none.
            added.need(SCORES_SCRATCH, 16);
        }
        self.commands.append(added);
        Ok(())
    }
}

/// Whether a tensor has a row for each key, as `k` does.
fn holds_keys(axes: Axes) -> bool {
    axes[2] == Axis::Key
}
