//! Caches of keys and values, flat and paged.
//!
//! Both change through numbered *writes*. A book says which slots each sequence has, and which write
//! filled them. The journal keeps writes in order on the host, and takes back those that are dropped.
//! What the host cannot see, the ledger finds on the device.

mod flat;
mod history;
mod journal;
mod lease;
mod ledger;
mod paged;
mod pool;
mod provenance;

use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use flat::KvCache;
pub(crate) use lease::Lease;
pub(crate) use ledger::{Ledger, Mark, NOTES};
pub(crate) use paged::PagedCache;
pub use paged::Sequence;
pub(crate) use pool::Pool;
pub(crate) use provenance::Provenance;

use super::Placement;
use crate::error::Result;
use crate::kernels::Hardware;
use crate::runtime::{Commands, Runtime, View, lock};
use crate::spec::{Batch, CacheShape, Inputs};
use journal::{Journal, ReadTurn, Ticket, Undoable};
use lease::Spoilers;
use pool::{Appender, PoolLayouts};

/// What the two kinds of cache have in common.
#[derive(Debug)]
struct Cache<B: Undoable> {
    runtime: Runtime,
    shape: CacheShape,
    /// One for each layer.
    pools: Vec<Pool>,
    journal: Arc<Mutex<Journal<B>>>,
    appender: Appender,
    spoilers: Spoilers,
}

/// New tokens that each layer appends.
#[derive(Debug)]
pub(crate) struct Append {
    /// The rows of each item of the tokens' tensors.
    pub(crate) rows: usize,
    /// For each item and row.
    pub(crate) placements: Vec<Placement>,
    pub(crate) after: Holdings,
}

/// What attention finds in a cache once a write has run.
#[derive(Clone, Debug)]
pub(crate) struct Holdings {
    pub(crate) write: u64,
    pub(crate) batch: Batch,
    /// For each item.
    marks: Vec<Mark>,
}

/// What one layer must do to append new tokens.
pub(crate) struct LayerShare<'a> {
    pub(crate) pool: &'a Pool,
    pub(crate) append: &'a Append,
    /// Of shared pages. They come just before the new keys.
    pub(crate) copies: Commands,
    spoilers: &'a Spoilers,
}

impl LayerShare<'_> {
    /// Attention from `q`, in the commands that store the new keys.
    pub(crate) fn inputs(&self, q: &View) -> Inputs<View> {
        Lease::inputs(self.pool, q, self.append.after.clone(), self.spoilers, None)
    }
}

impl Append {
    pub(crate) fn place(&self, item: usize, row: usize) -> Placement {
        self.placements[item * self.rows + row]
    }
}

impl<B: Undoable> Cache<B> {
    fn new(
        hardware: &Hardware,
        shape: CacheShape,
        layouts: PoolLayouts,
        layers: usize,
        book: B,
    ) -> Result<Self> {
        let runtime = hardware.runtime.clone();
        let pools = (0..layers).map(|_| Pool::new(&runtime, layouts, &shape));
        let pools: Vec<_> = pools.collect::<Result<_>>()?;
        Ok(Self {
            appender: Appender::new(hardware, &pools[0])?,
            spoilers: Spoilers::new(hardware)?,
            journal: Arc::new(Mutex::new(Journal::new(book, layers))),
            runtime,
            shape,
            pools,
        })
    }

    /// No commands of this cache may be dropped while it is held, since that takes the same lock.
    fn journal(&self) -> MutexGuard<'_, Journal<B>> {
        lock(&self.journal)
    }

    fn bytes(&self) -> u64 {
        self.pools.iter().map(Pool::bytes).sum()
    }

    /// Makes `commands` a layer's share of a write.
    fn ticketed(&self, commands: Commands, write: u64, layer: usize) -> Commands {
        commands.in_turn(Arc::new(Ticket::new(&self.journal, write, layer)))
    }

    fn share<'a>(&'a self, layer: usize, append: &'a Append, copies: Commands) -> LayerShare<'a> {
        LayerShare {
            pool: &self.pools[layer],
            append,
            copies: copies.tied(),
            spoilers: &self.spoilers,
        }
    }

    /// The application's own keys and values, which have been checked.
    fn store(
        &self,
        LayerShare { pool, append, copies, .. }: LayerShare<'_>,
        rows: [&View; 2],
    ) -> Result<Commands> {
        Ok(copies.then(self.appender.commands(&self.runtime, pool, rows, append)?))
    }

    /// Attention from `q` to a layer, in commands of the application's.
    fn inputs(&self, layer: usize, q: &View, holdings: Holdings) -> Inputs<View> {
        let turn = ReadTurn { journal: self.journal.clone(), write: holdings.write, layer };
        Lease::inputs(&self.pools[layer], q, holdings, &self.spoilers, Some(Arc::new(turn)))
    }
}
