//! Everything that the host knows about which keys a row sees.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};

use ndarray::{Array4, ArrayView1, ArrayView4};

use super::boxes::Boxes;
use super::grid::Grid;
use super::key_map::KeyMap;
use super::keys::{RowKeys, Span, covers, equal_runs, reach};
use crate::error::{Error, Result};
use crate::spec::{Attention, Batch, GridPart, KeyRange, MAX_LENGTH, Part, Shape};

/// A checked description at one call's lengths, with its masks indexed.
#[derive(Clone, Debug)]
pub(crate) struct Visibility {
    pub(crate) shape: Shape,
    pub(super) attention: Attention,
    pub(crate) key_map: KeyMap,
    /// Whether batch items can see different keys.
    pub(crate) varies_by_item: bool,
    /// For each dilation, how far its windows reach to the left and to the right.
    pub(super) windows: BTreeMap<i64, (i64, i64)>,
    /// The neighbourhoods and chunks.
    pub(super) grids: Vec<Grid>,
    /// The global tokens from lists.
    pub(super) tokens: Vec<Span>,
    /// All global tokens, for each batch item or for all at once.
    globals: Vec<Vec<Span>>,
    /// The keys of each segment id, for each batch item or for all at once.
    documents: Vec<HashMap<i64, Vec<Span>>>,
    /// Where the keys are packed, each item is a call of its own, and these answer for it.
    sequences: Vec<Self>,
    /// The lists of a selected part, if the host has them. Without them, the part names no key here.
    pub(super) lists: Option<Array4<i64>>,
}

impl Visibility {
    pub(crate) fn new(attention: &Attention, shape: Shape, batch: &Batch) -> Result<Self> {
        let Some(starts) = batch.filled().key_starts() else {
            return Self::of_one_call(attention, shape, batch);
        };
        let of_sequence = |&[start, end]: &[usize; 2]| {
            let (own, batch) =
                (Shape { keys: end - start, ..shape }, batch.of_sequence(start..end));
            let own = Self::of_one_call(attention, own, &batch)?;
            Ok(Self { key_map: own.key_map.starting_at(start, shape.keys), ..own })
        };
        let sequences = starts.array_windows().map(of_sequence).collect::<Result<_>>()?;
        // Its own masks and grids are never asked.
        let lengths = Batch { lengths: batch.lengths.clone(), ..Batch::default() };
        Ok(Self { sequences, ..Self::of_one_call(attention, shape, &lengths)? })
    }

    pub(crate) fn knowing(self, lists: Option<ArrayView4<'_, i64>>) -> Self {
        let varies_by_item = self.varies_by_item || lists.is_some_and(|all| all.dim().0 > 1);
        Self { varies_by_item, lists: lists.map(|all| all.to_owned()), ..self }
    }

    pub(crate) fn has_unknown_lists(&self) -> bool {
        self.attention.pattern.selected_part().is_some() && self.lists.is_none()
    }

    /// What knows an item's keys.
    pub(crate) fn of(&self, item: usize) -> &Self {
        self.sequences.get(item).unwrap_or(self)
    }

    fn of_one_call(attention: &Attention, shape: Shape, batch: &Batch) -> Result<Self> {
        let mut windows = BTreeMap::new();
        let mut has_masks_by_item = false;
        for part in &attention.pattern.parts {
            match *part {
                Part::Window { left, right, dilation } => {
                    let widest: &mut (i64, i64) = windows.entry(reach(dilation, 1)).or_default();
                    widest.0 = widest.0.max(reach(left, dilation));
                    widest.1 = widest.1.max(reach(right, dilation));
                }
                Part::Mask(ref mask) => has_masks_by_item |= mask.dim().0 > 1,
                _ => {}
            }
        }
        let global_items = batch.global_mask.as_ref().map_or(1, |mask| mask.nrows().max(1));
        let tokens_of = |flags| {
            let tokens = attention.pattern.global_tokens(flags).into_iter();
            tokens.map(|range| Span::plain(range.start as i64..range.end as i64)).collect()
        };
        let ids = batch.segment_ids.iter().flat_map(|ids| ids.outer_iter());
        let (documents, key_map): (Vec<_>, _) =
            (ids.map(documents).collect(), KeyMap::new(shape.keys, batch));
        let grids = attention.pattern.grid_parts().filter(|_| key_map.end > 0);
        let visibility = Self {
            shape,
            attention: attention.clone(),
            varies_by_item: has_masks_by_item
                || shape.is_packed
                || (0..shape.batch)
                    .take_while(|_| batch.page_table.is_some())
                    .any(|item| !batch.freed(item).is_empty())
                || global_items > 1
                || documents.len() > 1
                || key_map.varies_by_item(shape.batch),
            grids: grids.map(|part| Grid::new(part, key_map.end)).collect(),
            key_map,
            windows,
            tokens: tokens_of(None),
            globals: (0..global_items).map(|item| tokens_of(batch.global_flags(item))).collect(),
            documents,
            sequences: Vec::new(),
            lists: None,
        };
        visibility.check_ring()?;
        Ok(visibility)
    }

    fn check_ring(&self) -> Result<()> {
        let by_key =
            |part: &Part| matches!(part, Part::GlobalMask | Part::Blocks { .. } | Part::Mask(_));
        let is_indexed =
            self.key_map.batch.segment_ids.is_some() || self.parts().iter().any(by_key);
        if !self.key_map.has_wrapped() {
            return Ok(());
        }
        if is_indexed {
            let expected = "no segment_ids, global_mask, block_mask or mask once a ring is full";
            return Err(Error::value("pattern", expected, "one of them"));
        }
        self.attention.pattern.grid_parts().try_for_each(GridPart::check_on_wrapped_ring)
    }

    pub(super) fn parts(&self) -> &[Part] {
        &self.attention.pattern.parts
    }

    /// Whether the rows of an item that see any key make a [`Stripe`](super::stripe::Stripe).
    pub(super) fn is_striped(&self, item: usize) -> bool {
        let slides = |part: &Part| matches!(part, Part::Full | Part::Window { dilation: 1, .. });
        let batch = &self.of(item).key_map.batch;
        // Any row might see a freed key, which must be refused.
        self.parts().iter().all(slides)
            && batch.segment_ids.is_none()
            && batch.freed(item).is_empty()
    }

    /// The farthest apart that the rows of one tile may lie.
    pub(super) fn row_spread(&self) -> usize {
        let on_grids = self.grids.iter().map(|grid| {
            let apart = grid.axes[0].dilation * grid.axes[0].pitch;
            // A video's frames are large, and a box takes few of them.
            if grid.axes.len() > 2 { apart / 8 } else { apart }
        });
        let widest = self.windows.keys().copied().chain(on_grids).max().unwrap_or(1);
        widest.clamp(1, MAX_LENGTH as i64) as usize
    }

    /// The shape of the first neighbourhood or chunks that have one of several axes.
    pub(crate) fn grid_shape(&self) -> Option<&[usize]> {
        let mut shapes =
            self.attention.pattern.grid_parts().filter_map(|part| part.shape.as_deref());
        shapes.find(|shape| shape.len() > 1)
    }

    /// How to group `positions`, at most `tokens` at a time, for walking spans of one stride.
    /// None if no grid gives such spans, or if the order of the sequence is as good.
    pub(super) fn boxes(
        &self,
        stride: i64,
        positions: RangeInclusive<i64>,
        tokens: usize,
        step_keys: usize,
    ) -> Option<Boxes> {
        // On one axis, lining up with packed documents matters more than with chunks.
        let is_worthwhile = |grid: &&Grid| match grid.axes[..] {
            [axis] => axis.chunks.is_some() && self.key_map.batch.segment_ids.is_none(),
            _ => true,
        };
        let grids = self.grids.iter().filter(|grid| grid.stride == stride).filter(is_worthwhile);
        let grid = grids.rev().max_by_key(|grid| grid.axes.len())?;
        Some(Boxes::new(grid, positions, tokens, step_keys))
    }

    /// An item's rows in `q`.
    pub(crate) fn rows(&self, item: usize) -> Range<usize> {
        self.key_map.batch.rows(item, &self.shape)
    }

    pub(crate) fn position(&self, item: usize, row: usize) -> i64 {
        let rows = self.rows(item);
        let last_positions = || self.key_map.end_of_rows(item) - rows.len() as i64;
        row as i64 - rows.start as i64 + self.attention.query_offset.unwrap_or_else(last_positions)
    }

    pub(super) fn globals(&self, item: usize) -> &[Span] {
        let globals = &self.of(item).globals;
        &globals[item % globals.len()]
    }

    pub(crate) fn is_global(&self, item: usize, row: usize) -> bool {
        covers(self.globals(item), self.position(item, row))
    }

    /// The keys that share a position's segment id, if the call has segments.
    pub(super) fn document(&self, item: usize, position: i64) -> Option<&[Span]> {
        let ids = self.key_map.batch.segment_ids.as_ref()?;
        let item = item % ids.nrows();
        let id = usize::try_from(position).ok().and_then(|position| ids.get([item, position]));
        Some(id.map_or(&[], |id| &self.documents[item][id]))
    }

    /// Takes from a row's named keys those outside its document, and outside the call's range.
    pub(super) fn restrict(&self, item: usize, position: i64, keys: &mut RowKeys) {
        if let Some(document) = self.document(item, position) {
            keys.restrict(document);
        }
        if let Some(KeyRange { keys: range, .. }) = &self.key_map.batch.key_range {
            keys.restrict(&[Span::plain(range.start as i64..range.end as i64)]);
        }
    }

    /// Takes from them all that the batch hides, and refuses keys that a cache has given up.
    pub(super) fn hide(&self, item: usize, position: i64, keys: &mut RowKeys) -> Result<()> {
        let held = self.key_map.oldest(item)..self.key_map.held(item).end;
        if held.end < self.key_map.end {
            keys.restrict(&[Span::plain(0..held.end)]);
        }
        self.restrict(item, position, keys);
        let freed = self.key_map.batch.freed(item);
        if !freed.is_empty()
            && keys.len_below(freed.end as i64) > keys.len_below(freed.start as i64)
        {
            let expected = format!("none of the keys {freed:?}, whose pages the cache has freed");
            return Err(Error::value(
                "pattern",
                expected,
                format!("some for the query at {position}"),
            ));
        }
        if held.start > 0
            && let Some((first, _)) = keys.bounds().filter(|&(first, _)| first < held.start)
        {
            let expected = format!("only keys that the ring still holds, {held:?}");
            let found = format!("key {first} for the query at {position}");
            return Err(Error::value("pattern", expected, found));
        }
        Ok(())
    }

    /// Whether heads can see different keys.
    pub(crate) fn varies_by_head(&self) -> bool {
        self.parts().iter().any(|part| match part {
            Part::Mask(mask) => mask.dim().1 > 1,
            Part::Blocks { counts, .. } => counts.dim().0 > 1,
            Part::Selected(_) => self.lists.as_ref().is_some_and(|all| all.dim().1 > 1),
            _ => false,
        })
    }
}

fn documents(ids: ArrayView1<'_, i64>) -> HashMap<i64, Vec<Span>> {
    let mut documents = HashMap::<_, Vec<_>>::new();
    for (keys, &id) in equal_runs(ids) {
        documents.entry(id).or_default().push(Span::plain(keys));
    }
    documents
}
