//! Takes projected heads to where attention reads them: normed, rotated and quantised in one dispatch.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::rotation::Turns;
use crate::error::Result;
use crate::kernels::Hardware;
use crate::runtime::{
    Block, Commands, Grid, Mapping, Named, Pipeline, ROW_AXES, Resource, Runtime, Shader, Storage,
    View, fitting_lengths,
};
use crate::spec::{Input, Rotary, SCALED_COLUMNS};
use crate::tensor::{Element, Layout};

/// The queries, the keys or the values of a [`Store`].
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    /// Queries keep their item and row. Keys and values go to the slot of their row.
    pub(crate) role: Input,
    pub(crate) output: &'a View,
    /// Where its heads start in the input's rows, if it shares those with other parts.
    pub(crate) first_column: usize,
    /// For an 8-bit output: all scales, and the first column that is its own.
    pub(crate) scales: Option<(&'a View, usize)>,
    /// The weight of a norm over each head.
    pub(crate) norm: Option<&'a View>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    /// What the row is rotated to.
    pub(crate) position: i64,
    /// The entry of the pool and the slot in it, if the row's key is kept.
    pub(crate) slot: Option<[usize; 2]>,
}

/// The input of one part is `[B, heads, L, size]`. That of several is `[B, 1, L, columns]`.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    runtime: Runtime,
    pipeline: Pipeline,
    turns: Option<Turns>,
    epsilon: f32,
}

impl<'a> Part<'a> {
    pub(crate) fn new(role: Input, output: &'a View) -> Self {
        Self { role, output, first_column: 0, scales: None, norm: None }
    }

    /// Those of its norm's binding, and of its parameters.
    fn names(&self) -> [&'static str; 3] {
        match self.role {
            Input::Q => ["q_norm", "q_heads", "q_first_scale"],
            Input::K => ["k_norm", "k_heads", "k_first_scale"],
            _ => ["v_norm", "v_heads", "v_first_scale"],
        }
    }

    fn pooled(&self) -> impl Iterator<Item = &'a View> + use<'a> {
        let output = (self.role != Input::Q).then_some(self.output);
        output.into_iter().chain(self.scales.map(|(scales, _)| scales))
    }
}

impl Store {
    /// Later parts must have the types, the alignment and the head size of these.
    pub(crate) fn new(
        hardware: &Hardware,
        input: Element,
        parts: &[Part<'_>],
        rotary: Option<&Rotary>,
        epsilon: f32,
    ) -> Result<Self> {
        let head_size = parts[0].output.layout().dims()[3];
        let turns = rotary.map(|rotary| Turns::new(rotary, head_size, |turns| turns));
        let scaled = parts.iter().filter(|part| part.scales.is_some());
        // A thread needs all the columns of a scale, and each thread of a norm reads the whole head.
        let is_wide = parts.iter().any(|part| part.scales.is_some() || part.norm.is_some());
        let scales = parts.iter().find_map(|part| part.scales);
        let mut shader = Shader::new("ops/store")
            .define("parts", Vec::from_iter(parts.iter().map(|part| part.role.name())))
            .define("scaled", Vec::from_iter(scaled.map(|part| part.role.name())))
            .define("thread_quads", if is_wide { SCALED_COLUMNS / 4 } else { 1 })
            .define("rotates", rotary.is_some())
            .define("is_interleaved", rotary.is_some_and(|rotary| rotary.is_interleaved))
            .buffer("table", false)
            .reads("input", Storage::scalars(input))
            .writes("scales", scales.map(|(all, _)| Storage::scalars(all.layout().element())));
        for part in parts {
            let norm = part.norm.map(|norm| Storage::scalars(norm.layout().element()));
            shader = shader
                .reads(part.names()[0], norm)
                .writes(part.role.name(), Storage::quads(part.output.layout()));
        }
        let (runtime, turns) = (hardware.runtime.clone(), turns.transpose()?);
        Ok(Self { runtime, pipeline: hardware.pipeline(shader)?, turns, epsilon })
    }

    /// Whether these parts can share an input. Their heads are then never cut apart.
    pub(crate) fn can_join(&self, parts: &[Part<'_>]) -> bool {
        let slot = Block([0..1, 0..1, 0..1]);
        let fits = |view: &View| {
            let heads = slot.of(view.layout(), ALL_HEADS);
            heads.buffer_size() <= self.runtime.limits().tensor_bytes()
        };
        parts.iter().flat_map(Part::pooled).all(fits)
    }

    /// For tensors that have been checked. `place` gets an item and a row.
    pub(crate) fn commands(
        &self,
        (name, input): Named<'_>,
        parts: &[Part<'_>],
        place: impl Fn(usize, usize) -> Placement,
    ) -> Result<Commands> {
        let axes = if parts.len() == 1 { ROW_AXES } else { ALL_HEADS };
        let [items, heads, rows, _] = input.layout().dims();
        let ([entries, slots], lengths) = self.block_lengths(input, parts, axes);
        let has_queries = parts.iter().any(|part| part.role == Input::Q);
        let mut commands = Commands::new(&self.runtime);
        commands.is_step = parts.iter().any(|part| part.role != Input::Q);
        for block in Block::all([items, heads, rows], lengths) {
            let [items, heads, rows] = block.0.clone();
            // The rows that go to each block of the pool.
            let mut tables = BTreeMap::<_, Vec<[u32; 4]>>::new();
            for (item, row) in ndarray::indices([items.len(), rows.len()]) {
                let Placement { position, slot } = place(items.start + item, rows.start + row);
                let (home, [entry, slot]) = match slot {
                    Some([entry, slot]) => {
                        ([entry / entries, slot / slots], [entry % entries, slot % slots])
                    }
                    None if has_queries => ([0, 0], [NO_SLOT; 2]),
                    None => continue,
                };
                tables.entry(home).or_default().extend([
                    [item, row, entry, slot].map(|index| index as u32),
                    [position as u32, (position >> 32) as u32, 0, 0],
                ]);
            }
            for ([entry, slot], table) in tables {
                let pooled = |view: &View| {
                    let [all_entries, _, all_slots, _] = view.layout().dims();
                    let entries = entry * entries..all_entries.min((entry + 1) * entries);
                    let slots = slot * slots..all_slots.min((slot + 1) * slots);
                    view.part(&Block([entries, heads.clone(), slots]), axes)
                };
                let mut views = vec![("input", name, input.part(&block, axes))];
                for part in parts {
                    views.push(match part.role {
                        Input::Q => ("q", "q", part.output.part(&block, axes)),
                        role => (role.name(), "the cache", pooled(part.output)),
                    });
                    views.extend(part.scales.map(|(all, _)| ("scales", "the cache", pooled(all))));
                    let [norm, ..] = part.names();
                    views.extend(part.norm.map(|weight| (norm, norm, weight.clone())));
                }
                self.dispatch(&mut commands, parts, &views, &table)?;
            }
        }
        Ok(commands)
    }

    /// The entries and slots of a block of the pool, and the items, heads and rows of one of the input.
    fn block_lengths(
        &self,
        input: &View,
        parts: &[Part<'_>],
        axes: Mapping,
    ) -> ([usize; 2], [usize; 3]) {
        let bytes = self.runtime.limits().tensor_bytes();
        let [items, heads, rows, _] = input.layout().dims();
        let pooled: Vec<_> =
            parts.iter().flat_map(Part::pooled).map(|view| (*view.layout(), axes)).collect();
        let [entries, _, slots, _] = pooled.first().map_or([1; 4], |(layout, _)| layout.dims());
        let [entries, heads, slots] = fitting_lengths([entries, heads, slots], &pooled, bytes);

        let table = Layout::new(Element::U32, [items, 1, rows, 4 * (2 + self.turns().len())]);
        let queries = parts.iter().filter(|part| part.role == Input::Q);
        let by_row = queries.map(|part| *part.output.layout()).chain([*input.layout(), table]);
        let by_row: Vec<_> = by_row.map(|layout| (layout, axes)).collect();
        ([entries, slots], fitting_lengths([items, heads, rows], &by_row, bytes))
    }

    /// Each of `views` has the name of its binding, and its name in errors. The input is the first.
    fn dispatch(
        &self,
        commands: &mut Commands,
        parts: &[Part<'_>],
        views: &[(&str, &'static str, View)],
        rows: &[[u32; 4]],
    ) -> Result<()> {
        let (input, thread_columns) =
            (views[0].2.layout(), 4 * self.pipeline.shader.number("thread_quads"));
        let mut params = self.turns.as_ref().map(Turns::params).unwrap_or_default();
        let mut row_threads = 0;
        for part in parts {
            let [_, heads, _, size] = part.output.layout().dims();
            let (heads, stride) = match parts {
                [_] => (input.dims()[1], input.broadcast_strides()[1]),
                _ => (heads, size),
            };
            let [_, heads_name, scale_name] = part.names();
            params.set(heads_name, [part.first_column, stride, heads, size]);
            params.set(scale_name, part.scales.map_or(0, |(_, first)| first));
            row_threads += heads * size.div_ceil(thread_columns);
        }
        let params = params
            .with("rows", rows.len() / 2)
            .with("row_threads", row_threads)
            .with("first_row", self.turns().len())
            .with("epsilon", self.epsilon);
        let table: Arc<[u8]> = bytemuck::cast_slice(&[self.turns(), rows].concat()).into();
        let grid = Grid::plain(rows.len() / 2 * row_threads, 3 * thread_columns);
        commands.dispatch(&self.pipeline, &params, grid, |binding| {
            match views.iter().find(|(known, ..)| *known == binding) {
                Some((_, name, view)) => Resource::tensor(name, view.clone()),
                None => Resource::Inline(&table),
            }
        })
    }

    fn turns(&self) -> &[[u32; 4]] {
        self.turns.as_ref().map_or(&[], |turns| &turns.table)
    }
}

const ALL_HEADS: Mapping = [Some(0), None, Some(2), None];
const NO_SLOT: usize = u32::MAX as usize;
