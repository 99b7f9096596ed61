//! A band: the rows of a region that pass through scratch memory together.

use std::ops::Range;

use super::geometry::Tile;
use super::keys::RowKeys;
use super::region::Region;
use super::words::{Entry, Strip, Words};
use super::{Problem, RowReader, Scratch};
use crate::Result;
use crate::position::Scheme;

/// Either the global rows of a region or its other rows, with their schedule.
///
/// Items and key heads that see the same keys share entries, and a dispatch repeats the band for
/// each. A *record* is one entry in one repeat.
#[derive(Debug)]
pub(crate) struct Band {
    pub(crate) region: Region,
    pub(crate) is_global: bool,
    /// They come first in the schedule.
    pub(crate) entries: usize,
    pub(crate) item_repeats: usize,
    pub(crate) head_repeats: usize,
    /// The least and the greatest distance that the position tables are needed for.
    pub(crate) distances: (i64, i64),
    /// The quad of the strips, and their number.
    pub(crate) strips: (u32, usize),
    /// The quad of the ALiBi slopes or of T5's first distances.
    pub(crate) constants: u32,
    pub(crate) walk: Walk,
}

/// How a band's pairs are visited.
#[derive(Debug)]
pub(crate) enum Walk {
    Fused(FusedWalk),
    /// With the quad of the staged rows.
    Staged(u32),
}

#[derive(Debug)]
pub(crate) struct FusedWalk {
    pub(crate) tile: Tile,
    pub(crate) task_lists: Vec<TaskList>,
    /// The partial results that each record has room for.
    pub(crate) parts: usize,
    /// Whether no task writes some partial result.
    pub(crate) has_gaps: bool,
    /// The word at which each entry has the first word and the length of its list of keys.
    pub(crate) key_lists: u32,
    pub(crate) longest_list: usize,
    /// Otherwise the lists have a pass of their own.
    pub(crate) tasks_take_lists: bool,
}

/// The tasks on one chunk of keys.
#[derive(Debug)]
pub(crate) struct TaskList {
    pub(crate) chunk: usize,
    pub(crate) first_quad: u32,
    pub(crate) tasks: usize,
    pub(crate) most_steps: usize,
}

/// The entries of a band while it is being scheduled.
pub(super) struct Roster<'a> {
    pub(super) problem: &'a Problem,
    pub(super) region: &'a Region,
    pub(super) entries: Vec<Entry>,
    /// The entries of each item and key head.
    pub(super) planes: Vec<Range<usize>>,
    pub(super) repeats: (usize, usize),
    /// Whether a plane's entries go head by head. Otherwise they go row by row, which puts rows
    /// that see the same keys in one tile.
    pub(super) by_head: bool,
    reader: RowReader<'a>,
    distances: Option<(i64, i64)>,
}

impl<'a> Roster<'a> {
    pub(super) fn new(problem: &'a Problem, region: &'a Region, is_global: bool) -> Self {
        let visibility = &problem.visibility;
        let split = |varies, all| if varies { (all, 1) } else { (1, all) };
        let (items, item_repeats) = split(visibility.varies_by_item(), region.items.len());
        let (key_heads, head_repeats) = split(visibility.varies_by_head(), region.key_heads.len());
        let by_head = visibility.varies_by_head() || problem.kernels.product_rows.is_some();
        let (mut entries, mut planes) = (Vec::new(), Vec::new());
        for (item, key_head) in ndarray::indices([items, key_heads]) {
            let first = entries.len();
            for row in 0..region.rows.len() {
                let at = (region.items.start + item, problem.first_row + region.rows.start + row);
                if visibility.is_global(at.0, at.1) == is_global {
                    let position = visibility.position(at.0, at.1) as u32;
                    let heads =
                        key_head * region.members.len()..(key_head + 1) * region.members.len();
                    let (item, row) = (item as u32, row as u32);
                    entries.extend(heads.map(|head| Entry {
                        item,
                        head: head as u32,
                        row,
                        position,
                    }));
                }
            }
            if by_head {
                entries[first..].sort_by_key(|entry| entry.head);
            }
            planes.push(first..entries.len());
        }
        let (repeats, reader) = ((item_repeats, head_repeats), RowReader::new(visibility));
        Self { problem, region, entries, planes, repeats, by_head, reader, distances: None }
    }

    /// An entry's batch item and row in the whole call.
    pub(super) fn place(&self, entry: usize) -> (usize, usize) {
        let Entry { item, row, .. } = self.entries[entry];
        let first_row = self.problem.first_row + self.region.rows.start;
        (self.region.items.start + item as usize, first_row + row as usize)
    }

    pub(super) fn position(&self, entry: usize) -> i64 {
        let (item, row) = self.place(entry);
        self.problem.visibility.position(item, row)
    }

    /// The keys that an entry sees. Their distances join those of the band.
    pub(super) fn keys(&mut self, entry: usize) -> Result<&RowKeys> {
        let ((item, row), position) = (self.place(entry), self.position(entry));
        let head = self.region.heads().start + self.entries[entry].head as usize;
        let keys = self.reader.visible(item, head, row)?;
        if let Some((first, last)) = keys.bounds() {
            self.distances = widened(self.distances, first - position, last - position);
        }
        Ok(keys)
    }

    /// Makes the position tables cover these distances too.
    pub(super) fn include_distances(&mut self, least: i64, greatest: i64) {
        self.distances = widened(self.distances, least, greatest);
    }

    /// Makes the band, once `words` holds the entries and what `walk` refers to.
    pub(super) fn finish(self, is_global: bool, words: &mut Words, walk: Walk) -> Band {
        let strips =
            self.problem.kernels.product_rows.map_or_else(Vec::new, |rows| self.strips(rows));
        let (left, right) = self.problem.table_reach();
        let (least, greatest) = self.distances.unwrap_or_default();
        Band {
            region: self.region.clone(),
            is_global,
            entries: self.entries.len(),
            item_repeats: self.repeats.0,
            head_repeats: self.repeats.1,
            distances: (least.clamp(-left, right), greatest.clamp(-left, right)),
            strips: (words.push(&strips), strips.len()),
            constants: words.push(&self.problem.constants(self.region.heads())),
            walk,
        }
    }

    fn strips(&self, most_rows: usize) -> Vec<Strip> {
        let visibility = &self.problem.visibility;
        let heads = self.entries.chunk_by(|a, b| (a.item, a.head) == (b.item, b.head));
        let mut next = 0;
        let strips = heads.flat_map(|head| head.chunks(most_rows)).map(|strip| {
            let first = next;
            next += strip.len();
            let filled = visibility.length(self.place(first).0).min(visibility.shape.keys as i64);
            let (first_entry, rows) = (first as u32, strip.len() as u32);
            Strip { first_entry, rows, filled: filled as u32, padding: 0 }
        });
        strips.collect()
    }
}

fn widened(range: Option<(i64, i64)>, least: i64, greatest: i64) -> Option<(i64, i64)> {
    let (low, high) = range.unwrap_or((least, greatest));
    Some((low.min(least), high.max(greatest)))
}

/// Where the position scratch keeps its three parts, in words.
pub(crate) struct TermLayout {
    /// The words of one head's or one record's terms.
    pub(crate) stride: u64,
    /// The terms start here, after Transformer-XL's content biases.
    pub(crate) terms: u64,
    /// From a term to the score that Shaw's values keep for the same pair.
    pub(crate) to_scores: u64,
    pub(crate) end: u64,
}

impl Band {
    pub(crate) fn repeats(&self) -> usize {
        self.item_repeats * self.head_repeats
    }

    pub(crate) fn records(&self) -> usize {
        self.entries * self.repeats()
    }

    /// The distances in the band's position tables.
    pub(crate) fn table_width(&self) -> usize {
        (self.distances.1 - self.distances.0 + 1) as usize
    }

    /// The part that holds each record's whole result. Several parts merge into one more.
    pub(crate) fn merged_part(&self) -> usize {
        match &self.walk {
            Walk::Fused(walk) if walk.parts > 1 => walk.parts,
            _ => 0,
        }
    }

    pub(crate) fn term_layout(&self, problem: &Problem) -> TermLayout {
        let (heads, records) = (self.region.heads().len() as u64, self.records() as u64);
        let head_words = problem.visibility.shape.head_size.next_multiple_of(4) as u64;
        let (terms, tables) = match problem.scheme() {
            Scheme::None | Scheme::Alibi { .. } => (0, 0),
            Scheme::T5 { .. } => (0, heads),
            Scheme::Shaw { .. } => (0, records),
            Scheme::Xl { .. } => (heads * head_words, records),
        };
        let stride = self.table_width().next_multiple_of(4) as u64;
        let to_scores = if problem.has_shaw_values { tables * stride } else { 0 };
        TermLayout { stride, terms, to_scores, end: terms + tables * stride + to_scores }
    }

    pub(crate) fn scratch(&self, problem: &Problem) -> Scratch {
        let records = self.records() as u64;
        Scratch {
            state: records * (self.merged_part() as u64 + 1) * problem.record_bytes(),
            terms: 4 * self.term_layout(problem).end,
            scores: records * problem.score_row_bytes(),
        }
    }
}
