//! The dispatches of one band.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::call::{CONTENT, Call, OUTPUT, POSITION, WEIGHTS, global_name};
use super::kernels::{Kernels, Stage};
use super::recording::{Grid, Resource};
use super::scratch::ScratchKind;
use super::{Recording, Tensor, wgpu};
use crate::plan::{Band, FusedWalk, LOOP_BUDGET, Problem, ProductTile, Target, Walk};
use crate::position::Scheme;
use crate::shader::PLAIN_THREADS;
use crate::{Attention, Element, Input, Layout, Result};

/// `Params` in `shaders/common/band.wgsl`, where the fields are explained.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Params {
    entries: u32,
    records: u32,
    head_repeats: u32,
    group: u32,
    heads: u32,
    keys: u32,
    head_size: u32,
    value_size: u32,
    scale: f32,
    softcap: f32,
    lowest: i32,
    highest: i32,
    term_stride: u32,
    first_term: u32,
    to_scores: u32,
    constants: u32,
    buckets: u32,
    later_buckets: u32,
    parts: u32,
    merged_part: u32,
    record_threads: u32,
    first_slot: u32,
    slots: u32,
    table: u32,
    table_length: u32,
    key_lists: u32,
    skip: u32,
    take: u32,
    writes_output: u32,
}

/// Adds the steps of a band to a recording.
pub(super) struct BandSteps<'a> {
    pub(super) attention: &'a Attention,
    pub(super) kernels: &'a Kernels,
    pub(super) problem: &'a Problem,
    pub(super) band: &'a Band,
    pub(super) schedule: &'a wgpu::Buffer,
    pub(super) call: &'a Call,
    /// In the order of the call's operands.
    pub(super) tensors: &'a [&'a Tensor],
    pub(super) recording: &'a mut Recording,
}

impl BandSteps<'_> {
    pub(super) fn record(&mut self) -> Result<()> {
        let params = self.params();
        self.prepare_terms(params)?;
        match &self.band.walk {
            Walk::Fused(walk) => {
                self.fused(Params { key_lists: walk.key_lists, ..params }, walk)?
            }
            Walk::Staged(rows) => self.staged(Params { table: *rows, ..params })?,
        }
        for part in self.distance_pieces(Input::ShawValues) {
            let params = on_part(params, &part);
            self.product(Stage::ShawValues, params, self.call.shape.value_size, part.len())?;
        }
        let records = self.band.records();
        self.run(Stage::Settle, params, Grid::plain(records, 8))?;
        if self.output_stage() == Stage::Output {
            let threads = params.record_threads as usize;
            let elements = 2 * self.call.shape.value_size / threads;
            self.run(Stage::Output, params, Grid::plain(records * threads, elements))?;
        }
        self.run(Stage::Lse, params, Grid::plain(records, 8))?;
        self.export(WEIGHTS, params)
    }

    fn params(&self) -> Params {
        let (band, shape) = (self.band, &self.call.shape);
        let terms = band.term_layout(self.problem);
        let buckets = self.problem.buckets.as_ref().map_or(0, |b| b.first_distances().len()) as u32;
        let is_two_way = matches!(self.problem.scheme(), Scheme::T5 { two_way: true, .. });
        // Neighbouring threads should write neighbouring addresses on a GPU, and load little on a CPU.
        let is_gpu = self.kernels.sizes.target == Target::Gpu;
        Params {
            entries: band.entries as u32,
            records: band.records() as u32,
            head_repeats: band.head_repeats as u32,
            group: band.region.members.len() as u32,
            heads: band.region.heads().len() as u32,
            keys: shape.keys as u32,
            head_size: shape.head_size as u32,
            value_size: shape.value_size as u32,
            scale: self.attention.scale.unwrap_or((shape.head_size as f64).powf(-0.5) as f32),
            softcap: self.attention.softcap.unwrap_or(0.0),
            lowest: band.distances.0 as i32,
            highest: band.distances.1 as i32,
            term_stride: terms.stride as u32,
            first_term: terms.terms as u32,
            to_scores: terms.to_scores as u32,
            constants: band.constants,
            buckets,
            later_buckets: if is_two_way { buckets } else { 0 },
            merged_part: band.merged_part() as u32,
            record_threads: if is_gpu { shape.value_size.div_ceil(4) as u32 } else { 1 },
            slots: shape.keys as u32,
            ..Params::default()
        }
    }

    fn prepare_terms(&mut self, params: Params) -> Result<()> {
        let (heads, width) = (params.heads as usize, self.band.table_width());
        let head_size = self.call.shape.head_size;
        let terms = self.band.term_layout(self.problem);
        if terms.to_scores > 0 {
            self.recording
                .clear(ScratchKind::Terms, 4 * (terms.end - terms.to_scores)..4 * terms.end);
        }
        self.run(Stage::T5Terms, params, Grid::plain(heads * width, 8))?;
        self.run(Stage::ContentBias, params, Grid::plain(heads * head_size.div_ceil(4), 8))?;
        for part in self.distance_pieces(self.key_vectors()) {
            self.product(Stage::VectorTerms, on_part(params, &part), part.len(), head_size)?;
        }
        Ok(())
    }

    fn key_vectors(&self) -> Input {
        if self.call.has(Input::XlKeys) { Input::XlKeys } else { Input::ShawKeys }
    }

    /// The band's distances in whole quads whose vectors fit a binding. None, if there is no table.
    fn distance_pieces(&self, table: Input) -> Vec<Range<usize>> {
        let Some(operand) = self.call.operand(table.name()) else { return Vec::new() };
        let layout = self.band.region.narrow(&operand.layout, operand.axes, &(0..0));
        let fitting = layout.fitting_length(2, self.problem.limits.tensor_bytes());
        let length = (fitting.min(ProductTile::MOST_INNER) / 4).max(1) * 4;
        pieces(0..self.band.table_width(), length).collect()
    }

    /// The first stage that has the rows' whole results and can write them, which saves a pass.
    fn output_stage(&self) -> Stage {
        let operands = || self.call.operands.iter().zip(self.tensors);
        // Tiles read the inputs, and one dispatch cannot bind a buffer both to read and to write.
        let is_apart =
            operands().filter(|(operand, _)| operand.name == OUTPUT).all(|(_, output)| {
                operands().filter(|(_, tensor)| tensor.shares_buffer(output)).count() == 1
            });
        match &self.band.walk {
            _ if !self.kernels.sizes.binds_output_early => Stage::Output,
            Walk::Fused(walk) if walk.longest_list > 0 && !walk.tasks_take_lists => Stage::Output,
            Walk::Fused(walk) if walk.parts > 1 => Stage::Combine,
            Walk::Fused(walk) if !walk.has_gaps && is_apart => Stage::Tiles(walk.tile),
            _ => Stage::Output,
        }
    }

    fn fused(&mut self, params: Params, walk: &FusedWalk) -> Result<()> {
        let (shape, records, tile) = (self.call.shape, self.band.records(), walk.tile);
        let pair_work = shape.head_size + shape.value_size;
        if walk.has_gaps {
            self.clear_state();
        }
        let listed_in_tiles = if walk.tasks_take_lists { walk.longest_list } else { 0 };
        for list in &walk.task_lists {
            let params = on_part(params, &(0..listed_in_tiles));
            let params =
                Params { table: list.first_quad, table_length: list.tasks as u32, ..params };
            let keys = tile.step_keys * list.most_steps + listed_in_tiles;
            let pairs = tile.workgroup_tasks() * tile.rows() * keys;
            let workgroups = (list.tasks * self.band.repeats()).div_ceil(tile.workgroup_tasks());
            let grid = Grid { workgroups, work: pairs as u64 * pair_work as u64 };
            self.run(
                Stage::Tiles(tile),
                on_slots(params, self.band.region.chunk(list.chunk)),
                grid,
            )?;
        }
        if walk.parts > 1 {
            let quads = self.kernels.sizes.combined_quads;
            let grid =
                Grid::plain(records * shape.value_size.div_ceil(4 * quads), 4 * quads * walk.parts);
            self.run(Stage::Combine, Params { parts: walk.parts as u32, ..params }, grid)?;
        }
        let steps =
            (LOOP_BUDGET / (pair_work / 4 + 5)).min(self.problem.limits.task_steps).min(1024);
        let remaining = listed_in_tiles..walk.longest_list;
        for part in pieces(remaining, steps * self.kernels.sizes.list_step) {
            for chunk in 0..self.band.region.chunks() {
                let params = on_slots(on_part(params, &part), self.band.region.chunk(chunk));
                self.run(Stage::Listed, params, Grid::plain(records, part.len() * pair_work))?;
            }
        }
        Ok(())
    }

    fn staged(&mut self, params: Params) -> Result<()> {
        let (shape, region) = (self.call.shape, &self.band.region);
        self.clear_state();
        if shape.keys == 0 {
            return Ok(());
        }
        for slots in pieces(0..shape.keys, region.chunk_length) {
            self.product(
                Stage::Products,
                on_slots(params, slots.clone()),
                slots.len(),
                shape.head_size,
            )?;
        }
        self.export(CONTENT, params)?;
        self.export(POSITION, params)?;
        let row_work = Grid::plain(PLAIN_THREADS, 3 * shape.keys.div_ceil(PLAIN_THREADS)).work;
        let by_row = Grid { workgroups: self.band.records(), work: row_work };
        self.run(Stage::Bias, params, by_row)?;
        self.run(Stage::Softmax, params, by_row)?;
        for slots in pieces(0..shape.keys, region.chunk_length.min(ProductTile::MOST_INNER)) {
            self.product(
                Stage::Values,
                on_slots(params, slots.clone()),
                shape.value_size,
                slots.len(),
            )?;
        }
        Ok(())
    }

    fn clear_state(&mut self) {
        self.recording.clear(ScratchKind::State, 0..self.band.scratch(self.problem).state);
    }

    fn export(&mut self, name: &'static str, params: Params) -> Result<()> {
        let pairs = self.band.records().saturating_mul(self.call.shape.keys);
        self.run(Stage::Export(name), params, Grid::plain(pairs, 2))
    }

    fn product(
        &mut self,
        stage: Stage,
        params: Params,
        columns: usize,
        inner: usize,
    ) -> Result<()> {
        let sizes = &self.kernels.sizes;
        let is_of_values = matches!(stage, Stage::Values | Stage::ShawValues);
        let tile = if is_of_values { sizes.value_product } else { sizes.pair_product };
        let (table, strips) = self.band.strips;
        let workgroups = strips * self.band.repeats() * columns.div_ceil(tile.columns);
        let grid = Grid { workgroups, work: (tile.rows() * tile.columns) as u64 * inner as u64 };
        self.run(stage, Params { table, table_length: strips as u32, ..params }, grid)
    }

    /// Dispatches a stage, if the call has it.
    fn run(&mut self, stage: Stage, params: Params, grid: Grid) -> Result<()> {
        let Self { band, call, tensors, schedule, .. } = *self;
        let Some(pipeline) = self.kernels.get(stage, band.is_global) else { return Ok(()) };
        let scratch = band.scratch(self.problem);
        let slots = params.first_slot as usize..(params.first_slot + params.slots) as usize;
        let first_vector =
            (band.distances.0 + self.problem.table_reach().0) as usize + params.skip as usize;
        let key_vectors = self.key_vectors();
        let tensor = |name: &'static str, rows: Option<Range<usize>>| {
            let index = call.operands.iter().position(|operand| operand.name == name);
            let index = index.expect("a plan's shaders bind only tensors that its calls have");
            let operand = &call.operands[index];
            let part = band.region.narrow(&operand.layout, operand.axes, &slots);
            Resource::Tensor(name, tensors[index], part.window([None, None, rows, None]))
        };
        let vectors = |input: Input| {
            tensor(input.name(), Some(first_vector..first_vector + params.take as usize))
        };
        let is_continued = slots.end < call.shape.keys
            && matches!(&band.walk, Walk::Fused(walk) if walk.tasks_take_lists);
        let writes_output = (stage == self.output_stage() && !is_continued).into();
        let params = Params { writes_output, ..params };
        // What a stage binds where it could write the output, but this time does not.
        let element = call.layout(OUTPUT).map_or(Element::F32, Layout::element);
        let no_output = Tensor::scratch(ScratchKind::Scores, Layout::new(element, [4]));
        self.recording.dispatch(pipeline, &params, grid, |name| match (name, stage) {
            (OUTPUT, _) if params.writes_output == 0 => {
                Resource::Tensor(name, &no_output, *no_output.layout())
            }
            ("schedule", _) => Resource::Buffer(schedule),
            ("state", _) => Resource::Scratch(ScratchKind::State, scratch.state),
            ("terms", _) => Resource::Scratch(ScratchKind::Terms, scratch.terms),
            ("scores", _) => Resource::Scratch(ScratchKind::Scores, scratch.scores),
            ("pairs", Stage::Export(output)) => tensor(output, None),
            ("vectors", Stage::ShawValues) => vectors(Input::ShawValues),
            ("vectors", _) => vectors(key_vectors),
            _ if band.is_global && call.has(Input::QGlobal) => tensor(global_name(name), None),
            _ => tensor(name, None),
        })
    }
}

fn on_slots(params: Params, slots: Range<usize>) -> Params {
    Params { first_slot: slots.start as u32, slots: slots.len() as u32, ..params }
}

fn on_part(params: Params, part: &Range<usize>) -> Params {
    Params { skip: part.start as u32, take: part.len() as u32, ..params }
}

pub(crate) fn pieces(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(length.max(1)).map(move |start| start..end.min(start + length))
}
