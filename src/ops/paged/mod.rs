//! The cache whose sequences share a pool of pages.

mod batch;
mod book;
mod mover;
mod saved;

pub(crate) use batch::LayerShare;
pub use book::Sequence;

use super::Context;
use super::pool::{Appender, Pool, PoolLayouts};
use crate::error::{Error, Result};
use crate::runtime::{Commands, Resource, Runtime, Scratch};
use crate::spec::{CacheShape, Paging};
use crate::tensor::{Element, Layout};
use batch::Batch;
use book::{Book, Stream};
use mover::{Mover, Route};

#[derive(Debug)]
pub(crate) struct PagedCache {
    pub(crate) runtime: Runtime,
    pub(crate) shape: CacheShape,
    /// One for each layer.
    pools: Vec<Pool>,
    book: Book,
    /// The latest one, until anything else changes.
    batch: Option<Batch>,
    appender: Appender,
    mover: Mover,
}

impl PagedCache {
    pub(crate) fn new(context: &Context, shape: CacheShape, paging: Paging) -> Result<Self> {
        let (runtime, hardware) = (context.runtime.clone(), context.hardware()?);
        shape.layouts()?;
        paging.check()?;
        if shape.is_ring {
            return Err(Error::presence(
                "ring",
                "none in a paged cache: use Paging::window",
                "one",
            ));
        }
        let pages = CacheShape { batch: paging.pages, capacity: paging.page_size, ..shape };
        let layouts = PoolLayouts::new(&pages)?.in_whole_words();
        // A key can lie anywhere in a pool, so a pool cannot be bound in parts.
        for (name, layout) in PoolLayouts::NAMES.into_iter().zip(&layouts.0) {
            runtime.check_binding(format!("{name} of one layer"), layout)?;
        }
        let mover = Mover::new(&hardware, layouts)?;
        if mover.most_slots() == 0 {
            let expected = "one token's keys and values to fit one binding";
            return Err(Error::limit(
                "the cache",
                expected,
                format!("{} bytes", mover.packed_bytes(1)),
            ));
        }
        let pools = (0..paging.layers).map(|_| Pool::new(&runtime, layouts));
        let pools: Vec<_> = pools.collect::<Result<_>>()?;
        let (appender, book) = (Appender::new(&hardware, &pools[0])?, Book::new(&shape, paging));
        Ok(Self { runtime, shape, pools, book, batch: None, appender, mover })
    }

    pub(crate) fn pool(&self, layer: usize) -> Result<&Pool> {
        let expected = || format!("less than {}, from Paging::layers", self.pools.len());
        self.pools.get(layer).ok_or_else(|| Error::value("layer", expected(), layer))
    }

    pub(crate) fn length(&self, sequence: Sequence) -> Result<usize> {
        Ok(self.book.stream(sequence)?.length)
    }

    pub(crate) fn free_pages(&self) -> usize {
        self.book.free_pages()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.pools.iter().map(Pool::bytes).sum()
    }

    pub(crate) fn add(&mut self) -> Result<Sequence> {
        self.change(|_, book| book.add(Stream::default()))
    }

    pub(crate) fn fork(&mut self, sequence: Sequence) -> Result<Sequence> {
        self.change(|_, book| book.add(book.stream(sequence)?.clone()))
    }

    pub(crate) fn remove(&mut self, sequence: Sequence) -> Result<()> {
        self.change(|_, book| book.remove(sequence))
    }

    pub(crate) fn reorder(&mut self, sequences: &[Sequence], parents: &[usize]) -> Result<()> {
        self.change(|_, book| book.reorder(sequences, parents))
    }

    pub(crate) fn truncate(&mut self, sequence: Sequence, length: usize) -> Result<()> {
        self.change(|_, book| book.truncate(sequence, length))
    }

    pub(crate) fn keep_path(
        &mut self,
        sequence: Sequence,
        first_draft: usize,
        path: &[usize],
    ) -> Result<Commands> {
        self.change(|cache, book| {
            let stream = book.stream(sequence)?.clone();
            check_path(stream.length, first_draft, path)?;
            let unmoved = path.iter().zip(0..).take_while(|(draft, index)| *draft == index).count();
            let (kept, mut moves) = (first_draft + unmoved, Vec::new());
            if unmoved < path.len() && kept < stream.list.freed.end {
                let expected = format!("at least {}, past the freed keys", stream.list.freed.end);
                return Err(Error::value("first_draft", expected, first_draft));
            }
            book.truncate(sequence, kept)?;
            book.grow(sequence, path.len() - unmoved, &mut moves)?;
            let shortened = book.stream(sequence)?;
            moves.extend(path[unmoved..].iter().zip(kept..).map(|(draft, position)| {
                [book.slot(&stream, first_draft + draft), book.slot(shortened, position)]
            }));
            cache.move_through_scratch(&moves)
        })
    }

    /// For moves that may overwrite what others read.
    fn move_through_scratch(&self, moves: &[[book::Slot; 2]]) -> Result<Commands> {
        let bytes = self.mover.packed_bytes(moves.len());
        self.runtime
            .check_binding("path", &Layout::new(Element::U8, [bytes.max(16 * moves.len())]))?;
        let packed = || Resource::Scratch(Scratch::WORK, 0..bytes as u64);
        let mut commands = Commands::new(&self.runtime);
        commands.is_step = true;
        for pool in &self.pools {
            commands.append(self.mover.commands(pool, Route::Pack(packed()), moves)?);
            commands.append(self.mover.commands(pool, Route::Unpack(packed()), moves)?);
        }
        Ok(commands)
    }

    /// Changes a copy of the book, and keeps that only if all went well.
    fn change<R>(&mut self, change: impl FnOnce(&Self, &mut Book) -> Result<R>) -> Result<R> {
        let mut book = self.settled()?.clone();
        let outcome = change(self, &mut book)?;
        (self.book, self.batch) = (book, None);
        Ok(outcome)
    }
}

fn check_path(length: usize, first_draft: usize, path: &[usize]) -> Result<()> {
    let Some(drafts) = length.checked_sub(first_draft) else {
        let expected = format!("at most the sequence's length, {length}");
        return Err(Error::value("first_draft", expected, first_draft));
    };
    if !path.is_sorted_by(|a, b| a < b) || path.last().is_some_and(|&last| last >= drafts) {
        let expected = format!("ascending indices among the {drafts} drafts");
        return Err(Error::value("path", expected, format!("{path:?}")));
    }
    Ok(())
}
