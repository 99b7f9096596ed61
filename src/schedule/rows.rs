//! Works out a row's keys from the pattern's parts.

use ndarray::s;

use super::keys::{RowKeys, Span, equal_runs, reach, set_spans};
use super::random::Candidates;
use super::visibility::Visibility;
use crate::error::Result;
use crate::spec::{Part, SelectedPart};

/// A (head, block of rows), and its spans.
type BlockSpans = ((usize, i64), Vec<Span>);

/// Answers for one row at a time. Neighbouring rows reuse the work on their block.
pub(crate) struct RowReader<'a> {
    whole: &'a Visibility,
    /// What knows the latest row's item.
    visibility: &'a Visibility,
    keys: RowKeys,
    /// The last answer of each part that goes by blocks.
    blocks: Vec<Option<BlockSpans>>,
    /// Reused by each draw.
    excluded: RowKeys,
    /// Reused by each dilated neighbourhood.
    lines: Vec<Span>,
}

impl<'a> RowReader<'a> {
    pub(crate) fn new(visibility: &'a Visibility) -> Self {
        let blocks = vec![None; visibility.parts().len()];
        let (keys, excluded, lines) = Default::default();
        Self { whole: visibility, visibility, keys, blocks, excluded, lines }
    }

    fn turn_to(&mut self, item: usize) {
        let own = self.whole.of(item);
        if !std::ptr::eq(own, self.visibility) {
            self.visibility = own;
            self.blocks.fill(None);
        }
    }

    /// The keys that no host value hides.
    pub(crate) fn visible(&mut self, item: usize, head: usize, row: usize) -> Result<&RowKeys> {
        self.turn_to(item);
        let position = self.visibility.position(item, row);
        if self.visibility.key_map.is_padding(item, position) {
            self.keys.clear();
            return Ok(&self.keys);
        }
        self.named(item, head, row);
        self.visibility.hide(item, position, &mut self.keys)?;
        Ok(&self.keys)
    }

    /// The keys that a row would see under a full pattern.
    pub(super) fn allowed(&mut self, item: usize, row: usize) -> Result<&RowKeys> {
        self.turn_to(item);
        let position = self.visibility.position(item, row);
        self.keys.clear();
        if !self.visibility.key_map.is_padding(item, position) {
            self.keys.fill(self.visibility.allowed_end(position));
            self.visibility.hide(item, position, &mut self.keys)?;
        }
        Ok(&self.keys)
    }

    /// The last answer.
    pub(super) fn latest(&self) -> &RowKeys {
        &self.keys
    }

    /// The keys that the pattern, `causal`, segments and a range of keys allow.
    pub(crate) fn covered(&mut self, item: usize, head: usize, row: usize) -> &RowKeys {
        self.named(item, head, row);
        self.visibility.restrict(item, self.visibility.position(item, row), &mut self.keys);
        &self.keys
    }

    /// The keys that the pattern and `causal` allow.
    pub(crate) fn named(&mut self, item: usize, head: usize, row: usize) -> &RowKeys {
        self.turn_to(item);
        let visibility = self.visibility;
        let position = visibility.position(item, row);
        let end = visibility.allowed_end(position);
        self.keys.clear();
        if visibility.is_global(item, row) {
            self.keys.plain.push(Span::plain(0..end));
        } else {
            self.keys.plain.extend(visibility.globals(item));
        }
        for index in 0..visibility.parts().len() {
            self.add_spans(index, [item, head, row], position);
        }
        for grid in visibility.grids.iter().filter(|grid| grid.stride == 1) {
            grid.add_spans(position, end, &mut self.keys.plain);
        }
        visibility.add_windows(position, &mut self.keys);
        for grid in visibility.grids.iter().filter(|grid| grid.stride > 1) {
            self.lines.clear();
            grid.add_spans(position, end, &mut self.lines);
            self.keys.add_dilated(&self.lines, position);
        }
        for part in visibility.parts() {
            if let Part::Random { count, block: 1, seed } = *part {
                let candidates = Candidates::new(visibility, 1, position, &mut self.excluded);
                if candidates.are_all_taken(count) {
                    // The row already has the keys that are not candidates.
                    self.keys.fill(end);
                } else {
                    self.keys.add_listed(&candidates.draw(count, seed));
                }
            }
        }
        &self.keys
    }

    /// Adds the plain spans of one part. Windows, grids and global tokens are added elsewhere.
    fn add_spans(&mut self, part: usize, [item, head, row]: [usize; 3], position: i64) {
        let Self { whole, visibility, keys, blocks, excluded, .. } = self;
        let end = visibility.allowed_end(position);
        let mut add_block = |block: (usize, i64), spans: &mut dyn FnMut() -> Vec<Span>| {
            blocks[part].take_if(|(known, _)| *known != block);
            keys.plain.extend(&blocks[part].get_or_insert_with(|| (block, spans())).1);
        };
        match visibility.parts()[part] {
            Part::Full => keys.plain.push(Span::plain(0..end)),
            Part::Keys(ref range) => {
                keys.plain.push(Span::plain(reach(range.start, 1)..reach(range.end, 1)));
            }
            Part::Random { count, block: block @ 2.., seed } => {
                let size = reach(block, 1);
                let positions = position.div_euclid(size);
                add_block((0, positions), &mut || {
                    let candidates = Candidates::new(visibility, size, positions, excluded);
                    let drawn = candidates.draw_spans(count, seed).into_iter();
                    drawn
                        .map(|blocks| Span::plain(blocks.start * size..blocks.end * size))
                        .collect()
                });
            }
            Part::Blocks { size, ref counts } => {
                let (head, rows) = (head % counts.dim().0, row / size);
                let size = reach(size, 1);
                add_block((head, rows as i64), &mut || {
                    let runs = equal_runs(counts.slice(s![head, rows, ..]));
                    let spans = runs.filter(|(_, count)| **count > 0).map(|(run, &count)| Span {
                        count,
                        ..Span::plain(run.start * size..run.end * size)
                    });
                    spans.collect()
                });
            }
            Part::Mask(ref mask) => {
                let (items, heads, rows, _) = mask.dim();
                let flags = mask.slice(s![item % items, head % heads, row % rows, ..]);
                match flags.len() {
                    1 => keys.plain.extend(flags[0].then_some(Span::plain(0..end))),
                    _ => keys.plain.extend(set_spans(flags.iter().copied())),
                }
            }
            Part::Selected(SelectedPart { rows, block }) if let Some(lists) = &whole.lists => {
                let ((items, groups, ..), block) = (lists.dim(), reach(block, 1));
                let group = head / (whole.shape.heads / groups);
                let list = lists.slice(s![item % items, group, row / rows, ..]);
                let named = list.into_iter().filter(|&&entry| (0..=end / block).contains(&entry));
                keys.plain
                    .extend(named.map(|entry| Span::plain(entry * block..(entry + 1) * block)));
            }
            Part::Predicate(ref is_visible) => {
                keys.plain.extend(set_spans((0..end).map(|key| is_visible.0(position, key))));
            }
            _ => {}
        }
    }
}

impl Visibility {
    /// One past the last key that `causal` allows a position.
    pub(super) fn allowed_end(&self, position: i64) -> i64 {
        if self.attention.causal {
            (position + 1).clamp(0, self.key_map.end)
        } else {
            self.key_map.end
        }
    }

    /// The keys of the block windows of a position.
    pub(super) fn block_windows(&self, position: i64) -> impl Iterator<Item = Span> {
        self.parts().iter().filter_map(move |part| {
            let Part::BlockWindow { size, each_side } = *part else { return None };
            let (side, size) = (reach(each_side, size), reach(size, 1));
            let own = position.div_euclid(size) * size;
            Some(Span::plain(own - side..own + size + side))
        })
    }

    /// Adds the windows of a position, and settles `keys`.
    pub(super) fn add_windows(&self, position: i64, keys: &mut RowKeys) {
        let end = self.allowed_end(position);
        let range =
            |&(left, right): &(i64, i64)| (position - left).max(0)..(position + right + 1).min(end);
        keys.plain.extend(self.block_windows(position));
        keys.plain.extend(self.windows.get(&1).map(range).map(Span::plain));
        keys.settle(end);
        for (&dilation, window) in self.windows.range(2..) {
            if let Some(span) = Span::through(position, dilation, range(window)) {
                keys.add_dilated(&[span], position);
            }
        }
    }
}
