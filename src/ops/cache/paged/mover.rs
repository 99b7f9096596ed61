//! Moves whole slots as they are stored: within a pool, out of it, and into it.

use std::sync::Arc;

use super::book::Slot;
use crate::error::Result;
use crate::kernels::Hardware;
use crate::ops::cache::{Mark, NOTES, Pool, PoolLayouts};
use crate::runtime::{Commands, LaunchGrid, Pipeline, Resource, Runtime, Shader};

/// Each move is a slot to read and a slot to write. Packed records stand in for one of the two.
pub(super) enum Route<'a> {
    /// No slot may be both read and written. The store that follows vouches for the copies.
    Within {
        write: u64,
    },
    Pack(Resource<'a>),
    Unpack {
        records: Resource<'a>,
        write: u64,
        follows: Mark,
    },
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
        let compile = |pass| {
            let shader = Shader::new("ops/cache/slots").define("pass", pass).buffer("table", false);
            let stored = ["keys", "values", NOTES].into_iter();
            let shader = stored.fold(shader, |shader, name| shader.buffer(name, pass != "pack"));
            hardware.pipeline(match pass {
                "within" => shader,
                _ => shader.buffer("records", pass == "pack"),
            })
        };
        Ok(Self {
            runtime: hardware.runtime.clone(),
            within: compile("within")?,
            pack: compile("pack")?,
            unpack: compile("unpack")?,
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
        let (pipeline, records, write, follows) = match route {
            Route::Within { write } => (&self.within, None, write, Mark::EMPTY),
            Route::Pack(records) => (&self.pack, Some(records), 0, Mark::EMPTY),
            Route::Unpack { records, write, follows } => {
                (&self.unpack, Some(records), write, follows)
            }
        };
        let [entry, author] = follows.words().map(|word| word as usize);
        let [key, value, scales] = self.words;
        let params = pool
            .ledger
            .params(write)
            .with("follows", [entry, author, 0, 0])
            .with("record", [key, value, scales, key + value + scales])
            .with("moves", moves.len())
            .with("heads", self.heads)
            .with("page_size", self.page_size);
        let indices = moves.as_flattened().as_flattened().iter();
        let table: Arc<[u8]> = indices.flat_map(|&index| (index as u32).to_le_bytes()).collect();
        let grid = LaunchGrid::plain(self.packed_bytes(moves.len()) / 4, 2);
        let mut commands = Commands::new(&self.runtime);
        commands.dispatch(pipeline, &params, grid, |name| match (name, &records) {
            ("keys", _) => Resource::whole(pool.keys.buffer()),
            ("values", _) => Resource::whole(pool.values.buffer()),
            (NOTES, _) => pool.ledger.resource(),
            ("records", Some(records)) => records.clone(),
            _ => Resource::Inline(&table),
        })?;
        Ok(commands)
    }
}
