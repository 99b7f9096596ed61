//! Moves whole slots as they are stored: within a pool, out of it, and into it.

use std::sync::Arc;

use super::book::Slot;
use crate::error::Result;
use crate::kernels::Hardware;
use crate::ops::pool::{Pool, PoolLayouts};
use crate::runtime::{Commands, Grid, Params, Pipeline, Resource, Runtime, Shader};

/// Each move is a slot to read and a slot to write. Packed records stand in for one of the two.
pub(super) enum Route<'a> {
    /// No slot may be both read and written.
    Within,
    Pack(Resource<'a>),
    Unpack(Resource<'a>),
}

#[derive(Debug)]
pub(super) struct Mover {
    runtime: Runtime,
    within: Pipeline,
    pack: Pipeline,
    unpack: Pipeline,
    /// Of a key, of a value, and of their scales.
    words: [usize; 3],
    heads: usize,
    page_size: usize,
}

impl Mover {
    pub(super) fn new(hardware: &Hardware, PoolLayouts(layouts): PoolLayouts) -> Result<Self> {
        let words = layouts.map(|layout| (layout.dims()[3] * layout.element().size()).div_ceil(4));
        let [_, heads, page_size, _] = layouts[0].dims();
        let compile = |pass, packed_is_written: Option<bool>| {
            let mut shader = Shader::new("ops/slots").define("pass", pass).buffer("table", false);
            for (name, _) in BINDINGS.into_iter().zip(words).filter(|&(_, words)| words > 0) {
                shader = shader.buffer(name, packed_is_written != Some(true));
            }
            let packed = packed_is_written.into_iter();
            hardware
                .pipeline(packed.fold(shader, |shader, writes| shader.buffer("records", writes)))
        };
        Ok(Self {
            runtime: hardware.runtime.clone(),
            within: compile("within", None)?,
            pack: compile("pack", Some(true))?,
            unpack: compile("unpack", Some(false))?,
            words,
            heads,
            page_size,
        })
    }

    /// Of one slot and head, packed.
    pub(super) fn record_bytes(&self) -> usize {
        4 * self.words.iter().sum::<usize>()
    }

    pub(super) fn packed_bytes(&self, slots: usize) -> usize {
        slots * self.heads * self.record_bytes()
    }

    /// The most slots whose packed records, and whose moves, fit one binding.
    pub(super) fn most_slots(&self) -> usize {
        let bytes = self.runtime.limits().tensor_bytes().min(1 << 30) as usize;
        bytes / self.packed_bytes(1).max(size_of::<[u32; 4]>())
    }

    pub(super) fn commands(
        &self,
        pool: &Pool,
        route: Route<'_>,
        moves: &[[Slot; 2]],
    ) -> Result<Commands> {
        let (pipeline, packed) = match route {
            Route::Within => (&self.within, None),
            Route::Pack(packed) => (&self.pack, Some(packed)),
            Route::Unpack(packed) => (&self.unpack, Some(packed)),
        };
        let [key, value, scales] = self.words;
        let params = Params::default()
            .with("record", [key, value, scales, key + value + scales])
            .with("moves", moves.len())
            .with("heads", self.heads)
            .with("page_size", self.page_size);
        let indices = moves.as_flattened().as_flattened().iter();
        let table: Arc<[u8]> = indices.flat_map(|&index| (index as u32).to_le_bytes()).collect();
        let grid = Grid::plain(self.packed_bytes(moves.len()) / 4, 2);
        let mut commands = Commands::new(&self.runtime);
        commands.dispatch(pipeline, &params, grid, |name| {
            let stored = BINDINGS.into_iter().zip(pool.named()).find(|(known, _)| *known == name);
            match (stored, &packed) {
                (Some((_, (_, view))), _) => Resource::whole(view.buffer()),
                (None, Some(packed)) if name == "records" => packed.clone(),
                (None, _) => Resource::Inline(&table),
            }
        })?;
        Ok(commands)
    }
}

const BINDINGS: [&str; 3] = ["keys", "values", "scales"];
