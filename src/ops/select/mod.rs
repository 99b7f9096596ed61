//! Chooses the best keys or blocks for each list of a selected part.
//!
//! Scores are computed for a piece of the lists at a time, into scratch memory, and ranked there.

mod check;
mod dispatch;
mod pieces;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use check::CheckedChoice;
use pieces::PieceSizes;

use super::Context;
use super::cache::Lease;
use crate::call::TABLES;
use crate::error::{Error, Result};
use crate::kernels::Hardware;
use crate::runtime::{
    Commands, LaunchGrid, PLAIN_THREADS, Params, Scratch, Shader, Storage, Summation, View,
    WordCopy, check_buffers, pieces,
};
use crate::schedule::{Choosable, Visibility};
use crate::spec::{Attention, Input, Inputs, Scores};
use crate::tensor::{Element, Layout};

const SCORES: &str = "scores";
const POOLED_KEYS: &str = "pooled_keys";
const POOLED_QUERIES: &str = "pooled_queries";
/// That of the scratch tensors.
const QUADS: Storage = Storage { element: Element::F32, in_quads: true };
/// The most scores that one thread ranks. It passes over them six times.
const THREAD_SCORES: usize = 1 << 13;

/// A selection while it is being recorded.
struct Selector<'a> {
    hardware: Hardware,
    checked: &'a CheckedChoice,
    scores: &'a Scores<View>,
    visibility: Visibility,
    /// Of the scratch tensors: the blocks that they have room for, and the columns of a pooled vector.
    blocks: usize,
    pooled_columns: usize,
    commands: Commands,
}

/// Some lists of some items and groups of heads.
struct ListPiece {
    items: Range<usize>,
    groups: Range<usize>,
    lists: Range<usize>,
    /// Those of the groups' heads that are bound.
    heads: Range<usize>,
    words: Arc<[u8]>,
    params: Params,
    most_blocks: usize,
}

impl Context {
    pub(crate) fn select(
        &self,
        attention: &Attention,
        inputs: &Inputs<View>,
        scores: &Scores<View>,
        selected: &View,
    ) -> Result<Commands> {
        let checked = &CheckedChoice::new(attention, inputs, scores, selected)?;
        let (runtime, name, lease) = (&self.runtime, Input::Selected.name(), Lease::of(inputs)?);
        let read = checked.inputs.iter().filter(|&(input, _)| input != Input::Selected);
        let read =
            Vec::from_iter(read.map(|(input, view)| (input.name(), view)).chain(scores.tensor()));
        check_buffers(&read, &[(name, selected)])?;
        checked.call.storage().check_on(runtime)?;
        let record =
            |checked: &CheckedChoice| Selector::new(self.hardware()?, checked, scores)?.record();
        let mut commands = match scores {
            _ if selected.layout().is_empty() => Commands::new(runtime),
            // No dispatch can both read a buffer and write it.
            Scores::Given(given) if given.shares_buffer(selected) => {
                let layout = Layout::new(selected.layout().element(), selected.layout().dims());
                let relayed = View::scratch(Scratch::WORK, layout);
                let mut commands =
                    record(&CheckedChoice::new(attention, inputs, scores, &relayed)?)?;
                WordCopy::new(runtime)?.copy(&mut commands, &relayed, (name, selected))?;
                commands
            }
            _ => record(checked)?,
        };
        if let Some(lease) = lease {
            // As an entry, NaN is past all keys. So the lists of an unsound sequence name none.
            let as_floats = selected.with_layout(selected.layout().reinterpreted(Element::F32));
            commands = lease.guard(runtime, commands, &[(name, &as_floats)])?;
        }
        Ok(runtime.noting_writes(commands, vec![selected.clone()], None))
    }
}

impl<'a> Selector<'a> {
    fn new(
        hardware: Hardware,
        checked: &'a CheckedChoice,
        scores: &'a Scores<View>,
    ) -> Result<Self> {
        let CheckedChoice { attention, call, lists, .. } = checked;
        let visibility = Visibility::new(attention, call.shape, &call.batch)?;
        let longest =
            (0..call.shape.batch).map(|item| visibility.key_map.held(item).end as usize).max();
        let blocks = longest.unwrap_or(0).div_ceil(lists.block);
        let mut commands = Commands::new(&hardware.runtime);
        commands.is_step = call.batch.filled().is_cache();
        // A step's bindings should seldom change.
        let blocks = if commands.is_step { blocks.next_power_of_two() } else { blocks };
        let blocks = blocks.min(call.shape.keys.div_ceil(lists.block)).max(1).next_multiple_of(4);
        let pooled_columns = scores.pooled_vectors() * call.shape.head_size.next_multiple_of(4);
        let selector =
            Self { hardware, checked, scores, visibility, blocks, pooled_columns, commands };
        let most = selector.rankers() * THREAD_SCORES;
        if blocks > most {
            let expected = format!("at most {most} on this device");
            return Err(Error::limit("the keys or blocks to choose from", expected, blocks));
        }
        Ok(selector)
    }

    /// The threads that rank one list. They go by the capacity, so that no later step compiles.
    fn rankers(&self) -> usize {
        let is_long = self.checked.call.shape.keys / self.checked.lists.block > 4096;
        let most = self.hardware.runtime.limits().workgroup_threads;
        if is_long { 1 << most.clamp(PLAIN_THREADS, 256).ilog2() } else { PLAIN_THREADS }
    }

    fn record(mut self) -> Result<Commands> {
        let (CheckedChoice { call, lists, inputs, .. }, runtime) =
            (self.checked, self.hardware.runtime.clone());
        let (shape, scores) = (&call.shape, self.scores.map(|view| *view.layout()));
        let sizes = PieceSizes::new(
            self.checked,
            &scores,
            [self.blocks, self.pooled_columns],
            runtime.limits(),
        );
        if let Some(table) = inputs.get(Input::PageTable) {
            let copier = Summation::new(&runtime, Storage::scalars(Element::U32), Storage::FLOATS)?;
            let copy =
                View::scratch(Scratch(TABLES), Layout::new(Element::F32, table.layout().dims()));
            copier.copy(&mut self.commands, table, (Input::PageTable.name(), &copy))?;
        }
        for items in pieces(0..shape.batch, sizes.items) {
            let [first, last] = [items.start, items.end - 1].map(|item| self.visibility.rows(item));
            for groups in pieces(0..shape.heads / lists.heads, sizes.groups) {
                let numbers = first.start..last.end.div_ceil(lists.rows);
                for (index, numbers) in pieces(numbers, sizes.lists).enumerate() {
                    let mut piece = self.piece(items.clone(), groups.clone(), numbers);
                    if index == 0 && self.pooled_columns > 0 {
                        self.pool_keys(&piece)?;
                    }
                    self.score(&mut piece, sizes.heads)?;
                    self.rank(&piece)?;
                }
            }
        }
        Ok(self.commands)
    }

    fn piece(&self, items: Range<usize>, groups: Range<usize>, lists: Range<usize>) -> ListPiece {
        let own = &self.checked.lists;
        let Choosable { words, params, most_blocks } =
            Choosable::new(&self.visibility, own, items.clone(), lists.clone());
        let heads = groups.start * own.heads..groups.end * own.heads;
        ListPiece { items, groups, lists, heads, words: words.bytes().into(), params, most_blocks }
    }

    fn pool_keys(&mut self, piece: &ListPiece) -> Result<()> {
        let shader = self.with_keys(self.pooling("keys")).writes(POOLED_KEYS, QUADS);
        let planes = piece.items.len() * self.key_heads(piece).len();
        let threads = planes * self.blocks * self.checked.call.shape.head_size.div_ceil(4);
        self.run(shader, piece, LaunchGrid::plain(threads, 4 * self.checked.lists.block))
    }

    /// Sums over so many heads at a time.
    fn score(&mut self, piece: &mut ListPiece, most_heads: usize) -> Result<()> {
        let (CheckedChoice { call, lists, inputs, .. }, all_heads) =
            (self.checked, piece.heads.clone());
        let (count, size) = (self.list_count(piece), call.shape.head_size);
        let by_quad = count * piece.most_blocks.div_ceil(4);
        let queries = Storage::quads(inputs.required(Input::Q).layout());
        let (shader, grid) = match self.scores {
            Scores::Given(_) => return Ok(()),
            Scores::Indexer(weights) => {
                let shader =
                    self.with_keys(Shader::new("select/indexer").buffer("schedule", false));
                let shader = shader
                    .define("heads_at_once", lists.heads.next_power_of_two().min(16))
                    .reads("weights", Storage::scalars(weights.layout().element()));
                (
                    shader.writes(SCORES, QUADS),
                    LaunchGrid::plain(by_quad, size * lists.heads.div_ceil(8)),
                )
            }
            Scores::MeanKeys | Scores::KeyBounds => {
                let grid =
                    LaunchGrid::plain(count * size.div_ceil(4), 4 * lists.rows * lists.heads);
                (self.pooling("queries").writes(POOLED_QUERIES, QUADS), grid)
            }
        };
        for heads in pieces(all_heads.clone(), most_heads) {
            piece.heads = heads;
            self.run(shader.clone().reads("q", queries), piece, grid)?;
        }
        piece.heads = all_heads;
        if self.pooled_columns == 0 {
            return Ok(());
        }
        let products =
            self.pooling("scores").reads(POOLED_QUERIES, QUADS).reads(POOLED_KEYS, QUADS);
        self.run(
            products.writes(SCORES, QUADS),
            piece,
            LaunchGrid::plain(by_quad, self.pooled_columns),
        )
    }

    fn rank(&mut self, piece: &ListPiece) -> Result<()> {
        let element = match self.scores {
            Scores::Given(given) => given.layout().element(),
            _ => Element::F32,
        };
        let selected = self.checked.inputs.required(Input::Selected).layout().element();
        let shader = Shader::new("select/rank")
            .define("threads", self.rankers())
            .define("puts_own_blocks_first", self.pooled_columns > 0)
            .buffer("schedule", false)
            .reads(SCORES, Storage::scalars(element))
            .writes(Input::Selected.name(), Storage::scalars(selected));
        let work = LaunchGrid::plain(1, 6 * piece.most_blocks.div_ceil(PLAIN_THREADS) + 64).work;
        self.run(shader, piece, LaunchGrid { workgroups: self.list_count(piece), work })
    }

    fn pooling(&self, pass: &'static str) -> Shader {
        let shader = Shader::new("select/pooled").buffer("schedule", false).define("pass", pass);
        shader.define("has_bounds", matches!(self.scores, Scores::KeyBounds))
    }

    fn with_keys(&self, shader: Shader) -> Shader {
        let keys = Storage::quads(self.checked.inputs.required(Input::K).layout());
        self.checked.call.storage().bind(shader, Input::K, Some(keys))
    }

    fn key_heads(&self, piece: &ListPiece) -> Range<usize> {
        let groups_a_key_head = (self.checked.call.shape.group() / self.checked.lists.heads).max(1);
        piece.groups.start / groups_a_key_head..piece.groups.end.div_ceil(groups_a_key_head)
    }

    /// The piece's items, on the first axis of tensors that go by row.
    fn row_items(&self, piece: &ListPiece) -> usize {
        if self.checked.call.shape.is_packed { 1 } else { piece.items.len() }
    }

    fn list_count(&self, piece: &ListPiece) -> usize {
        self.row_items(piece) * piece.groups.len() * piece.lists.len()
    }
}
