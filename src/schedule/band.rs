//! A band: the rows of a region that pass through scratch memory together.

use std::ops::Range;

use super::entries::Entries;
use super::keys::{RowKeys, covers};
use super::problem::SOFTMAX_BYTES;
use super::words::Entry;
use super::{
    Lists, Needs, Problem, Region, RowReader, Selection, TaskList, TileShape, Visibility, Wave,
    Words, merge_rounds,
};
use crate::error::Result;

/// Either the global rows of a region or its other rows, with their schedule.
///
/// Items and key heads that see the same keys share entries, and a dispatch repeats the band for
/// each. A *record* is one entry in one repeat.
#[derive(Debug)]
pub(crate) struct Band {
    pub(crate) region: Region,
    pub(crate) is_global: bool,
    /// Which of the problem's forms runs it.
    pub(crate) form: usize,
    /// They come first in the schedule.
    pub(crate) entries: usize,
    /// The neighbouring entries that have one row, of which the schedule holds the first.
    pub(crate) entries_a_row: usize,
    pub(crate) item_repeats: usize,
    pub(crate) head_repeats: usize,
    /// The least and the greatest distance of a pair.
    pub(crate) distances: (i64, i64),
    /// The slots from the first to the last that any row sees.
    pub(crate) slots: Range<usize>,
    /// The quad of the key maps. There is one for each item, unless the items are repeats.
    pub(crate) key_maps: u32,
    /// The quad at which each item has its pages, if the keys have any.
    pub(crate) page_lists: u32,
    /// The quad of the strips, and their number.
    pub(crate) strips: (u32, usize),
    pub(crate) walk: Walk,
    pub(crate) selection: Option<Selection>,
    pub(crate) needs: Needs,
}

/// How a band's pairs are visited.
#[derive(Debug)]
pub(crate) enum Walk {
    Fused(FusedWalk),
    /// With the word at which each entry has the quad of its pattern, and any lists that add to those.
    Staged(u32, Option<Lists>),
    Backward(Vec<Wave>),
}

#[derive(Debug)]
pub(crate) struct FusedWalk {
    pub(crate) tile: TileShape,
    pub(crate) task_lists: Vec<TaskList>,
    /// The partial results of each record, before any are merged.
    pub(crate) parts: usize,
    /// The word at which each entry has the number of its parts, or 0 if that is not needed.
    pub(crate) part_counts: u32,
    /// Whether no task writes some partial result that is read.
    pub(crate) has_gaps: bool,
    /// The word at which each entry has the first word and the length of its list of keys.
    pub(crate) key_lists: u32,
    pub(crate) longest_list: usize,
    /// Otherwise the lists have dispatches of their own, each of which adds to another part.
    pub(crate) tasks_take_lists: bool,
    /// Whether each row has one task, which writes its output. Its part is then only a softmax.
    pub(crate) is_direct: bool,
}

impl Band {
    pub(crate) fn repeats(&self) -> usize {
        self.item_repeats * self.head_repeats
    }

    pub(crate) fn records(&self) -> usize {
        self.entries * self.repeats()
    }

    /// The seen slots of each chunk.
    pub(crate) fn seen_chunks(&self) -> impl Iterator<Item = Range<usize>> {
        let chunks = (0..self.region.chunks()).map(|chunk| self.region.chunk(chunk));
        let seen =
            chunks.map(|chunk| chunk.start.max(self.slots.start)..chunk.end.min(self.slots.end));
        seen.filter(|slots| !slots.is_empty())
    }

    /// The tasks of each dispatch of a fused kernel, but for those of a selected part, which come last.
    pub(crate) fn task_lists(&self) -> Vec<&TaskList> {
        let all: Vec<_> = match &self.walk {
            Walk::Fused(walk) => walk.task_lists.iter().collect(),
            Walk::Backward(waves) => waves.iter().map(|wave| &wave.list).collect(),
            Walk::Staged(..) => Vec::new(),
        };
        all.into_iter().filter(|list| list.selected.is_none()).collect()
    }

    pub(crate) fn is_direct(&self) -> bool {
        matches!(&self.walk, Walk::Fused(walk) if walk.is_direct)
    }

    /// One past the highest number of a record. The backward pass numbers them over the region.
    pub(crate) fn record_numbers(&self) -> usize {
        match self.walk {
            Walk::Backward(_) => self.region.records() as usize,
            _ => self.records(),
        }
    }

    /// The part that holds each record's whole result.
    pub(crate) fn merged_part(&self) -> usize {
        match &self.walk {
            Walk::Fused(walk) => walk.all_parts() - 1,
            _ => 0,
        }
    }
}

impl FusedWalk {
    /// With those that merging makes.
    fn all_parts(&self) -> usize {
        self.parts + merge_rounds(self.parts).map(|round| round.groups).sum::<usize>()
    }
}

/// The entries of a band while it is being scheduled.
pub(super) struct Roster<'a> {
    pub(super) problem: &'a Problem,
    pub(super) region: &'a Region,
    pub(super) entries: Entries,
    /// The entries of each item and key head.
    pub(super) planes: Vec<Range<usize>>,
    pub(super) repeats: (usize, usize),
    /// Whether a plane's entries go head by head. Otherwise they go row by row, which puts rows
    /// that see the same keys in one tile.
    pub(super) by_head: bool,
    pub(super) selection: Option<Selection>,
    reader: RowReader<'a>,
    /// The item and the row whose keys the reader holds, if those are the same for all heads.
    held_row: Option<(usize, usize)>,
    distances: Option<(i64, i64)>,
    /// Likewise of the slots, as if no ring had wrapped.
    slots: Option<(i64, i64)>,
}

impl<'a> Roster<'a> {
    /// With a schedule that has the entries. None, if the region has no such rows.
    pub(super) fn start(
        problem: &'a Problem,
        region: &'a Region,
        is_global: bool,
    ) -> Option<(Self, Words)> {
        if is_global && !problem.visibility.attention.pattern.has_global_part() {
            return None;
        }
        let roster = Self::new(problem, region, is_global);
        let stored = &roster.entries.stored;
        // Each entry also takes a word in each tile that has it.
        let mut words = Words::with_capacity(4 * stored.len() + 2 * roster.entries.len());
        words.push(stored);
        (!stored.is_empty()).then_some((roster, words))
    }

    fn new(problem: &'a Problem, region: &'a Region, is_global: bool) -> Self {
        let visibility = &problem.visibility;
        let split = |varies, all| if varies { (all, 1) } else { (1, all) };
        let (items, item_repeats) = split(visibility.varies_by_item, region.items.len());
        let (key_heads, head_repeats) = split(visibility.varies_by_head(), region.key_heads.len());
        let has_products = problem.forms.iter().any(|form| form.product_rows.is_some());
        let by_head = visibility.varies_by_head() || has_products;
        let members = region.members.len();
        let alike = if by_head { 1 } else { members };
        let (mut stored, mut planes) = (Vec::new(), Vec::new());
        for (item, key_head) in ndarray::indices([items, key_heads]) {
            let (first, item) = (stored.len(), region.items.start + item);
            let (rows, origin) =
                (problem.rows_of(region, item), visibility.position(item, problem.first_row));
            let globals = visibility.globals(item);
            let rows = rows.filter(|&row| covers(globals, origin + row as i64) == is_global);
            for head in (key_head * members..(key_head + 1) * members).step_by(alike) {
                // The filter hides the number, which would otherwise spare copies as the list grows.
                stored.reserve(if is_global { 0 } else { problem.rows_of(region, item).len() });
                stored.extend(rows.clone().map(|row| Entry {
                    item: item as u32,
                    head: head as u32,
                    row: row as u32,
                    position: (origin + row as i64) as u32,
                }));
            }
            planes.push(first * alike..stored.len() * alike);
        }
        let (repeats, reader) = ((item_repeats, head_repeats), RowReader::new(visibility));
        Self {
            problem,
            region,
            entries: Entries { stored, first_head: region.heads().start, alike },
            planes,
            repeats,
            by_head,
            selection: None,
            reader,
            held_row: None,
            distances: None,
            slots: None,
        }
    }

    pub(super) fn records(&self) -> u64 {
        (self.entries.len() * self.repeats.0 * self.repeats.1) as u64
    }

    /// An entry's batch item and row in the whole call.
    pub(super) fn place(&self, entry: usize) -> (usize, usize) {
        let Entry { item, row, .. } = self.entries.get(entry);
        (item as usize, self.problem.first_row + row as usize)
    }

    /// What knows the keys of an entry's item.
    pub(super) fn visibility(&self, entry: usize) -> &'a Visibility {
        self.problem.visibility.of(self.place(entry).0)
    }

    pub(super) fn position(&self, entry: usize) -> i64 {
        let (item, row) = self.place(entry);
        self.problem.visibility.position(item, row)
    }

    /// The keys that an entry sees. Their distances join those of the band.
    pub(super) fn keys(&mut self, entry: usize) -> Result<&RowKeys> {
        let (item, row) = self.place(entry);
        if self.held_row == Some((item, row)) {
            return Ok(self.reader.latest());
        }
        self.held_row = (!self.by_head).then_some((item, row));
        let keys = self.reader.visible(item, self.entries.get(entry).head as usize, row)?;
        if let Some((first, last)) = keys.bounds() {
            self.include_keys(entry, first, last);
        }
        Ok(self.reader.latest())
    }

    /// Counts some keys of an entry among the band's distances and slots, and returns their slots.
    pub(super) fn include_keys(&mut self, entry: usize, first: i64, last: i64) -> Range<usize> {
        let position = self.position(entry);
        self.include_distances(first - position, last - position);
        let origin = self.visibility(entry).key_map.first_slot() as i64;
        self.slots = widened(self.slots, origin + first, origin + last);
        (origin + first) as usize..(origin + last) as usize + 1
    }

    /// Counts these among the band's distances too.
    pub(super) fn include_distances(&mut self, least: i64, greatest: i64) {
        self.distances = widened(self.distances, least, greatest);
    }

    /// Makes the band, once `words` holds the entries and what `walk` refers to.
    pub(super) fn finish(
        self,
        is_global: bool,
        form: usize,
        words: &mut Words,
        walk: Walk,
    ) -> Band {
        let strips =
            self.problem.forms[form].product_rows.map_or_else(Vec::new, |rows| self.strips(rows));
        let items = self.region.items.clone().take(self.region.items.len() / self.repeats.0);
        let Problem { visibility, first_row, .. } = self.problem;
        let key_maps = items.map(|item| {
            visibility.of(item).key_map.words(item, visibility.position(item, *first_row))
        });
        let key_maps: Vec<_> = key_maps.collect();
        let slots = match self.slots {
            // The staged kernel scores hidden pairs too.
            _ if visibility.key_map.has_wrapped() || matches!(walk, Walk::Staged(..)) => {
                visibility.key_map.attended_slots()
            }
            Some((first, last)) => first as usize..last as usize + 1,
            None => 0..0,
        };
        let (problem, records) = (self.problem, self.records());
        let needs = match &walk {
            Walk::Fused(walk) if walk.is_direct => {
                Needs { state: records * SOFTMAX_BYTES, ..Needs::default() }
            }
            Walk::Fused(walk) => problem.needs(records, walk.all_parts()),
            // The second part holds the sum of recent keys' values.
            Walk::Staged(..) => problem.needs(records, 2),
            Walk::Backward(_) => Needs::default(),
        };
        Band {
            region: self.region.clone(),
            is_global,
            form,
            entries: self.entries.len(),
            entries_a_row: self.entries.alike,
            item_repeats: self.repeats.0,
            head_repeats: self.repeats.1,
            distances: self.distances.unwrap_or_default(),
            slots,
            key_maps: words.push(&key_maps),
            page_lists: visibility.shape.page_size.map_or(0, |size| {
                visibility.key_map.write_pages(self.region.items.clone(), size, words)
            }),
            strips: (words.push(&strips), strips.len()),
            walk,
            needs: Needs {
                selection: self.selection.as_ref().map_or(needs.selection, Selection::bytes),
                ..needs
            },
            selection: self.selection,
        }
    }

    /// The first entry and the length of each strip: neighbouring entries of one item and head,
    /// which are the rows of a matrix product's block.
    fn strips(&self, most_rows: usize) -> Vec<[u32; 4]> {
        let heads = self.entries.stored.chunk_by(|a, b| (a.item, a.head) == (b.item, b.head));
        let mut next = 0;
        let strips = heads.flat_map(|head| head.chunks(most_rows)).map(|strip| {
            let rows = strip.len() as u32;
            next += rows;
            [next - rows, rows, 0, 0]
        });
        strips.collect()
    }
}

fn widened(range: Option<(i64, i64)>, least: i64, greatest: i64) -> Option<(i64, i64)> {
    let (low, high) = range.unwrap_or((least, greatest));
    Some((low.min(least), high.max(greatest)))
}
