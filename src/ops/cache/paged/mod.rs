//! The cache whose sequences share a pool of pages.

mod book;
mod growth;
mod mover;
mod pages;
mod saved;
mod step;

pub use book::Sequence;

use super::{Cache, Mark, Pool, PoolLayouts};
use crate::error::{Error, Result};
use crate::ops::Context;
use crate::runtime::{Commands, Resource, Runtime, Scratch};
use crate::spec::{CacheShape, Paging};
use crate::tensor::{Element, Layout};
use book::{Book, Brings, Stream};
use growth::Moves;
use mover::{Mover, Route};
use step::Step;

#[derive(Debug)]
pub(crate) struct PagedCache {
    cache: Cache<Book>,
    /// The latest one that was begun.
    step: Option<Step>,
    mover: Mover,
}

impl PagedCache {
    pub(crate) fn new(context: &Context, shape: CacheShape, paging: Paging) -> Result<Self> {
        let (runtime, hardware) = (&context.runtime, context.hardware()?);
        shape.layouts()?;
        paging.check()?;
        if shape.is_ring {
            let expected = "none in a paged cache: use Paging::window";
            return Err(Error::presence("ring", expected, "one"));
        }
        let pages = CacheShape { batch: paging.pages, capacity: paging.page_size, ..shape };
        let layouts = PoolLayouts::new(&pages)?.in_whole_words();
        // A key can lie anywhere in a pool, so a pool cannot be bound in parts.
        for (name, layout) in PoolLayouts::NAMES.into_iter().zip(&layouts.0) {
            runtime.check_binding(format!("{name} of one layer"), layout)?;
        }
        layouts.check(runtime)?;
        let mover = Mover::new(&hardware, layouts)?;
        if mover.most_slots() == 0 {
            let expected = "one token's keys and values to fit one binding";
            let found = format!("{} bytes", mover.packed_bytes(1));
            return Err(Error::limit("the cache", expected, found));
        }
        let cache =
            Cache::new(&hardware, shape, layouts, paging.layers, Book::new(&shape, paging))?;
        Ok(Self { cache, step: None, mover })
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.cache.runtime
    }

    pub(crate) fn shape(&self) -> CacheShape {
        self.cache.shape
    }

    pub(crate) fn pool(&self, layer: usize) -> Result<&Pool> {
        let pools = &self.cache.pools;
        let expected = || format!("less than {}, from Paging::layers", pools.len());
        pools.get(layer).ok_or_else(|| Error::value("layer", expected(), layer))
    }

    pub(crate) fn length(&self, sequence: Sequence) -> Result<usize> {
        Ok(self.cache.journal().book.stream(sequence)?.length)
    }

    pub(crate) fn free_pages(&self) -> usize {
        self.cache.journal().book.pages.free_count()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.cache.bytes()
    }

    pub(crate) fn add(&mut self) -> Result<Sequence> {
        self.cache.journal().book.add(Stream::default())
    }

    pub(crate) fn fork(&mut self, sequence: Sequence) -> Result<Sequence> {
        let book = &mut self.cache.journal().book;
        book.add(book.stream(sequence)?.clone())
    }

    pub(crate) fn remove(&mut self, sequence: Sequence) -> Result<()> {
        self.cache.journal().book.remove(sequence)
    }

    pub(crate) fn reorder(&mut self, sequences: &[Sequence], parents: &[usize]) -> Result<()> {
        self.cache.journal().book.reorder(sequences, parents)
    }

    pub(crate) fn truncate(&mut self, sequence: Sequence, length: usize) -> Result<()> {
        self.cache.journal().book.truncate(sequence, length)
    }

    pub(crate) fn keep_path(
        &mut self,
        sequence: Sequence,
        first_draft: usize,
        path: &[usize],
    ) -> Result<Commands> {
        self.check_between_steps()?;
        let (write, commands) = self.cache.journal().begin(|book, write| {
            let move_all = |mark, moves: &Moves| self.move_through_scratch(write, mark, moves);
            let commands = book.keep_path(write, (sequence, first_draft, path), move_all)?;
            Ok(((write, commands), Brings::KnownKeys))
        })?;
        Ok(self.in_every_layer(commands, write))
    }

    /// Any other write would end a batch that some layer has yet to append.
    fn check_between_steps(&self) -> Result<()> {
        let journal = self.cache.journal();
        if journal.unfinished().is_some_and(|write| !journal.book.tokens_of(write).is_empty()) {
            let expected = "one that every layer has appended, or whose tokens have been truncated";
            return Err(Error::order("the cache's batch", expected, "neither"));
        }
        Ok(())
    }

    /// For moves that may overwrite what others read.
    fn move_through_scratch(&self, write: u64, follows: Mark, moves: &Moves) -> Result<Commands> {
        let (runtime, bytes) = (self.runtime(), self.mover.packed_bytes(moves.len()));
        runtime.check_binding("path", &Layout::new(Element::U8, [bytes.max(16 * moves.len())]))?;
        let packed = || Resource::Scratch(Scratch::WORK, 0..bytes as u64);
        let mut commands = Commands::new(runtime);
        commands.is_step = true;
        for pool in &self.cache.pools {
            let unpack = Route::Unpack { records: packed(), write, follows };
            commands.append(self.mover.commands(pool, Route::Pack(packed()), moves)?);
            commands.append(self.mover.commands(pool, unpack, moves)?);
        }
        Ok(commands)
    }

    /// Makes `commands` all of a write.
    fn in_every_layer(&self, commands: Commands, write: u64) -> Commands {
        let layers = 0..self.cache.pools.len();
        layers.fold(commands.tied(), |commands, layer| self.cache.ticketed(commands, write, layer))
    }
}
