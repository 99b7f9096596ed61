//! Takes projected heads to where attention reads them: normed, rotated and quantised in one dispatch.

use std::collections::BTreeMap;
use std::sync::Arc;

use ndarray::Array3;

use super::cache::{Mark, NOTES, Pool};
use super::rotation::{Angles, Turns};
use crate::error::Result;
use crate::kernels::Hardware;
use crate::runtime::{
    Block, Commands, LaunchGrid, Mapping, Named, Pipeline, ROW_AXES, Resource, Runtime, Shader,
    Storage, View, fitting_lengths,
};
use crate::spec::{Input, Rotary, SCALED_COLUMNS};
use crate::tensor::{Element, Layout};

/// Where a [`Store`] puts the queries, the keys or the values.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    /// Queries keep their item and row. Keys and values go to the slot of their row.
    pub(crate) role: Input,
    pub(crate) output: &'a View,
    /// Where its heads start in the input's rows, if it shares those with others.
    pub(crate) first_column: usize,
    /// For an 8-bit output, its first column of the pool's scales.
    pub(crate) first_scale: Option<usize>,
    /// The weight of a norm over each head.
    pub(crate) norm: Option<&'a View>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    /// What the row is rotated to.
    pub(crate) position: i64,
    /// The entry of the pool and the slot in it, if the row's key is kept.
    pub(crate) slot: Option<[usize; 2]>,
    /// The keys that its sequence had. If the device lacks them, its query is NaN and its key is not kept.
    pub(crate) follows: Mark,
}

/// Its input is `[B, heads, L, size]`, or `[B, 1, L, columns]` with the heads side by side.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    runtime: Runtime,
    pipeline: Pipeline,
    turns: Option<Turns>,
    epsilon: f32,
}

/// What one dispatch takes.
struct Portion<'a> {
    input: Named<'a>,
    /// Items, heads of the pool, and rows.
    block: &'a Block<3>,
    /// Entries, the same heads, and slots.
    pooled: Block<3>,
    /// For each row, a quad and one more for each axis.
    rows: Vec<[u32; 4]>,
}

impl<'a> Destination<'a> {
    pub(crate) fn new(role: Input, output: &'a View) -> Self {
        Self { role, output, first_column: 0, first_scale: None, norm: None }
    }

    /// Those of its norm's binding, and of its parameters.
    fn names(&self) -> [&'static str; 3] {
        match self.role {
            Input::Q => ["q_norm", "q_heads", "q_first_scale"],
            Input::K => ["k_norm", "k_heads", "k_first_scale"],
            _ => ["v_norm", "v_heads", "v_first_scale"],
        }
    }

    fn is_pooled(&self) -> bool {
        self.role != Input::Q
    }
}

impl Store {
    /// Later destinations must have the types, the alignment and the head size of these.
    pub(crate) fn new(
        hardware: &Hardware,
        input: Element,
        destinations: &[Destination<'_>],
        rotary: Option<&Rotary>,
        epsilon: f32,
    ) -> Result<Self> {
        let head_size = destinations[0].output.layout().dims()[3];
        let turns = rotary.map(|rotary| Turns::new(rotary, head_size, |turns| turns));
        let scaled = destinations.iter().filter(|own| own.first_scale.is_some());
        // A thread needs all the columns of a scale, and each thread of a norm reads the whole head.
        let is_wide =
            destinations.iter().any(|own| own.first_scale.is_some() || own.norm.is_some());
        let mut shader = Shader::new("ops/store")
            .define("roles", Vec::from_iter(destinations.iter().map(|own| own.role.name())))
            .define("scaled", Vec::from_iter(scaled.map(|own| own.role.name())))
            .define("thread_quads", if is_wide { SCALED_COLUMNS / 4 } else { 1 })
            .define("axes", rotary.map_or(1, Rotary::axis_count))
            .define("rotates", rotary.is_some())
            .define("is_interleaved", rotary.is_some_and(|rotary| rotary.is_interleaved))
            .buffer("table", false)
            .reads("input", Storage::scalars(input));
        if destinations.iter().any(Destination::is_pooled) {
            shader = shader.buffer(NOTES, true);
        }
        for own in destinations {
            let norm = own.norm.map(|norm| Storage::scalars(norm.layout().element()));
            shader = shader
                .reads(own.names()[0], norm)
                .writes(own.role.name(), Storage::quads(own.output.layout()));
        }
        let (runtime, turns) = (hardware.runtime.clone(), turns.transpose()?);
        Ok(Self { runtime, pipeline: hardware.pipeline(shader)?, turns, epsilon })
    }

    /// For tensors that have been checked. Keys and values need their pool, with the number of the
    /// write. `place` gets an item and a row, and any `angles` replace its positions.
    pub(crate) fn commands(
        &self,
        input: Named<'_>,
        destinations: &[Destination<'_>],
        pool: Option<(&Pool, u64)>,
        angles: Option<&Array3<i64>>,
        place: impl Fn(usize, usize) -> Placement,
    ) -> Result<Commands> {
        let [items, _, rows, _] = input.1.layout().dims();
        let [all_entries, heads, all_slots, _] =
            pool.map_or([1; 4], |(pool, _)| pool.keys.layout().dims());
        let ([entries, slots], lengths) = self.block_lengths(input.1, destinations);
        let has_queries = !destinations.iter().all(Destination::is_pooled);
        let mut commands = Commands::new(&self.runtime);
        commands.is_step = pool.is_some();
        for block in &Vec::from_iter(Block::all([items, heads, rows], lengths)) {
            let [items, heads, rows] = block.0.clone();
            // The rows that go to each block of the pool.
            let mut tables = BTreeMap::<_, Vec<[u32; 4]>>::new();
            for (item, row) in ndarray::indices([items.len(), rows.len()]) {
                let Placement { position, slot, follows } =
                    place(items.start + item, rows.start + row);
                let (home, [entry, slot]) = match slot {
                    Some([entry, slot]) => {
                        ([entry / entries, slot / slots], [entry % entries, slot % slots])
                    }
                    None if has_queries => ([0, 0], [NO_SLOT; 2]),
                    None => continue,
                };
                let [followed_entry, followed_write] = follows.words();
                let on_axis = |axis| {
                    let at = [axis, items.start + item, rows.start + row];
                    let position = angles.map_or(position, |angles| Angles::of(angles, at));
                    [position as u32, (position >> 32) as u32, followed_entry, followed_write]
                };
                let table = tables.entry(home).or_default();
                table.push([item, row, entry, slot].map(|index| index as u32));
                table.extend((0..self.row_quads() - 1).map(on_axis));
            }
            for ([entry, slot], rows) in tables {
                let entries = entry * entries..all_entries.min((entry + 1) * entries);
                let slots = slot * slots..all_slots.min((slot + 1) * slots);
                let pooled = Block([entries, heads.clone(), slots]);
                let portion = Portion { input, block, pooled, rows };
                self.dispatch(&mut commands, destinations, pool, &portion)?;
            }
        }
        // Any thread's signature in the ledger vouches for the whole write.
        Ok(if pool.is_some() { commands.tied() } else { commands })
    }

    /// The entries and slots of a block of the pool, and the items, heads and rows of one of the input.
    fn block_lengths(
        &self,
        input: &View,
        destinations: &[Destination<'_>],
    ) -> ([usize; 2], [usize; 3]) {
        let bytes = self.runtime.limits().tensor_bytes();
        let [items, _, rows, _] = input.layout().dims();
        let (pooled, queries): (Vec<&Destination<'_>>, _) =
            destinations.iter().partition(|own| own.is_pooled());
        let pooled: Vec<_> = pooled.iter().map(|own| (*own.output.layout(), ROW_AXES)).collect();
        let [entries, heads, slots, _] = pooled.first().map_or([1; 4], |(layout, _)| layout.dims());
        let [entries, heads, slots] = fitting_lengths([entries, heads, slots], &pooled, bytes);

        let table = Layout::new(
            Element::U32,
            [items, 1, rows, 4 * (self.row_quads() + self.turns().len())],
        );
        let mut by_row = vec![(*input.layout(), ROW_AXES), (table, ROW_AXES)];
        by_row.extend(queries.iter().map(|own| (*own.output.layout(), ALL_HEADS)));
        ([entries, slots], fitting_lengths([items, heads, rows], &by_row, bytes))
    }

    fn dispatch(
        &self,
        commands: &mut Commands,
        destinations: &[Destination<'_>],
        pool: Option<(&Pool, u64)>,
        Portion { input: (name, whole), block, pooled, rows }: &Portion<'_>,
    ) -> Result<()> {
        let (input, thread_columns) =
            (whole.part(block, ROW_AXES), 4 * self.pipeline.shader.number("thread_quads"));
        let mut params = self.turns.as_ref().map(Turns::params).unwrap_or_default();
        let scale_strides =
            pool.map_or([0; 4], |(pool, _)| pool.scales.layout().broadcast_strides());
        let first_scale: usize =
            pooled.0.iter().zip(scale_strides).map(|(range, stride)| range.start * stride).sum();
        let (mut views, mut row_threads) = (Vec::new(), 0);
        for own in destinations {
            let ([_, all_heads, _, size], [norm, heads_name, scale_name]) =
                (own.output.layout().dims(), own.names());
            let heads = match own.is_pooled() {
                true => block.0[1].clone(),
                // The queries go with the first of the pool's heads.
                false => 0..if block.0[1].start == 0 { all_heads } else { 0 },
            };
            let (start, stride) = match whole.layout().dims()[1] {
                1 => (own.first_column + heads.start * size, size),
                _ => (0, input.layout().broadcast_strides()[1]),
            };
            params.set(heads_name, [start, stride, heads.len(), size]);
            params.set(scale_name, first_scale + own.first_scale.unwrap_or(0));
            row_threads += heads.len() * size.div_ceil(thread_columns);
            views.push(match own.is_pooled() {
                true => (own.role.name(), "the cache", own.output.part(pooled, ROW_AXES)),
                false => ("q", "q", own.output.part(block, ALL_HEADS)),
            });
            views.extend(own.norm.map(|weight| (norm, norm, weight.clone())));
        }
        views.push(("input", name, input));
        let params = params
            .and(&pool.map(|(pool, write)| pool.ledger.params(write)).unwrap_or_default())
            .with("first_entry", pooled.0[0].start)
            .with("scale_steps", scale_strides)
            .with("rows", rows.len() / self.row_quads())
            .with("row_threads", row_threads)
            .with("first_row", self.turns().len())
            .with("epsilon", self.epsilon);
        let table: Arc<[u8]> = bytemuck::cast_slice(&[self.turns(), rows].concat()).into();
        let grid =
            LaunchGrid::plain(rows.len() / self.row_quads() * row_threads, 3 * thread_columns);
        commands.dispatch(&self.pipeline, &params, grid, |binding| {
            match (views.iter().find(|(known, ..)| *known == binding), pool) {
                (Some((_, name, view)), _) => Resource::tensor(name, view.clone()),
                (None, Some((pool, _))) if binding == NOTES => pool.ledger.resource(),
                (None, _) => Resource::Inline(&table),
            }
        })
    }

    fn row_quads(&self) -> usize {
        1 + self.turns.as_ref().map_or(1, |turns| turns.axes)
    }

    fn turns(&self) -> &[[u32; 4]] {
        self.turns.as_ref().map_or(&[], |turns| &turns.table)
    }
}

const ALL_HEADS: Mapping = [Some(0), None, Some(2), None];
const NO_SLOT: usize = u32::MAX as usize;
