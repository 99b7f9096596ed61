//! Everything that the host knows about which keys a row sees.

use std::collections::{BTreeMap, HashMap};

use ndarray::ArrayView1;

use super::keys::{RowKeys, Span, coalesce, covers, equal_runs, reach, set_spans};
use crate::inputs::Filled;
use crate::pattern::Part;
use crate::{Attention, Error, Result, Shape};

/// A checked description at one call's lengths, with its masks indexed.
#[derive(Clone, Debug)]
pub(crate) struct Visibility {
    pub(crate) shape: Shape,
    pub(super) attention: Attention,
    filled: Filled,
    /// One past the last key position. Only a ring has more positions than slots.
    pub(crate) key_end: i64,
    /// For each dilation, how far its windows reach to the left and to the right.
    pub(super) windows: BTreeMap<i64, (i64, i64)>,
    /// The global tokens from lists.
    pub(super) tokens: Vec<Span>,
    /// All global tokens, for each batch item or for all at once.
    globals: Vec<Vec<Span>>,
    /// The keys of each segment id, for each batch item or for all at once.
    documents: Vec<HashMap<i64, Vec<Span>>>,
}

impl Visibility {
    pub(crate) fn new(attention: &Attention, shape: Shape, filled: &Filled) -> Result<Self> {
        let parts = &attention.pattern.parts;
        let mut windows = BTreeMap::new();
        let (mut tokens, mut masks) = (Vec::new(), Vec::new());
        for part in parts {
            match *part {
                Part::Window { left, right, dilation } => {
                    let widest: &mut (i64, i64) = windows.entry(reach(dilation, 1)).or_default();
                    widest.0 = widest.0.max(reach(left, dilation));
                    widest.1 = widest.1.max(reach(right, dilation));
                }
                Part::Global(ref list) => {
                    tokens.extend(list.iter().map(|&at| Span::plain(at as i64..at as i64 + 1)));
                }
                Part::LeadingGlobal(count) => tokens.push(Span::plain(0..count as i64)),
                Part::GlobalMask(ref mask) => masks.push(mask),
                _ => {}
            }
        }
        coalesce(&mut tokens);
        let items = masks.iter().map(|mask| mask.nrows()).max().unwrap_or(1);
        let globals = (0..items).map(|item| {
            let rows =
                masks.iter().filter_map(|mask| mask.outer_iter().nth(item % mask.nrows().max(1)));
            let mut spans: Vec<_> =
                rows.flat_map(|row| set_spans(row.into_iter().copied())).collect();
            spans.extend(&tokens);
            coalesce(&mut spans);
            spans
        });
        let ids = attention.segment_ids.iter().flat_map(|ids| ids.outer_iter());
        let longest = match filled {
            Filled::Ring(lengths) => lengths.iter().max().map_or(0, |&length| length as i64),
            _ => 0,
        };
        let visibility = Self {
            shape,
            attention: attention.clone(),
            filled: filled.clone(),
            key_end: longest.max(shape.keys as i64),
            windows,
            globals: globals.collect(),
            tokens,
            documents: ids.map(documents).collect(),
        };
        visibility.check_ring()?;
        Ok(visibility)
    }

    fn check_ring(&self) -> Result<()> {
        let by_key =
            |part: &Part| matches!(part, Part::GlobalMask(_) | Part::Blocks { .. } | Part::Mask(_));
        let is_indexed = self.attention.segment_ids.is_some() || self.parts().iter().any(by_key);
        if self.has_wrapped() && is_indexed {
            let expected = "no segment_ids, global_mask, block_mask or mask once a ring is full";
            return Err(Error::value("pattern", expected, "one of them"));
        }
        Ok(())
    }

    pub(super) fn parts(&self) -> &[Part] {
        &self.attention.pattern.parts
    }

    /// Whether some key's slot differs from its position.
    pub(crate) fn has_wrapped(&self) -> bool {
        self.key_end > self.shape.keys as i64
    }

    /// The keys that a batch item has had, overwritten ones included.
    pub(crate) fn length(&self, item: usize) -> i64 {
        match &self.filled {
            Filled::All => self.shape.keys as i64,
            Filled::Prefix(lengths) => lengths[item] as i64,
            Filled::Ring(lengths) => lengths[item] as i64,
        }
    }

    pub(crate) fn position(&self, item: usize, row: usize) -> i64 {
        let last_positions = || self.length(item) - self.shape.queries as i64;
        row as i64 + self.attention.query_offset.unwrap_or_else(last_positions)
    }

    pub(super) fn globals(&self, item: usize) -> &[Span] {
        &self.globals[item % self.globals.len()]
    }

    pub(crate) fn is_global(&self, item: usize, row: usize) -> bool {
        covers(self.globals(item), self.position(item, row))
    }

    /// The keys that share a position's segment id, if the call has segments.
    pub(super) fn document(&self, item: usize, position: i64) -> Option<&[Span]> {
        let ids = self.attention.segment_ids.as_ref()?;
        let item = item % ids.nrows();
        let id = usize::try_from(position).ok().and_then(|position| ids.get([item, position]));
        Some(id.map_or(&[], |id| &self.documents[item][id]))
    }

    /// Takes from a row's named keys those that lengths and segments hide.
    pub(super) fn hide(&self, item: usize, position: i64, keys: &mut RowKeys) -> Result<()> {
        let length = self.length(item);
        if length < self.key_end {
            keys.restrict(&[Span::plain(0..length)]);
        }
        if let Some(document) = self.document(item, position) {
            keys.restrict(document);
        }
        if self.has_wrapped() {
            let oldest = length - self.shape.keys as i64;
            if let Some((first, _)) = keys.bounds().filter(|&(first, _)| first < oldest) {
                let expected = format!("only keys that the ring still holds, {oldest}..{length}");
                let found = format!("key {first} for the query at {position}");
                return Err(Error::value("pattern", expected, found));
            }
            // The list kernel takes a key's slot for its position.
            keys.unlist();
        }
        Ok(())
    }

    /// Whether batch items can see different keys.
    pub(crate) fn varies_by_item(&self) -> bool {
        let lengths_vary = match &self.filled {
            Filled::All => false,
            Filled::Prefix(lengths) => lengths.windows(2).any(|pair| pair[0] != pair[1]),
            Filled::Ring(lengths) => lengths.windows(2).any(|pair| pair[0] != pair[1]),
        };
        let by_item = |part: &Part| matches!(part, Part::Mask(mask) if mask.dim().0 > 1);
        lengths_vary
            || self.globals.len() > 1
            || self.documents.len() > 1
            || self.parts().iter().any(by_item)
    }

    /// Whether heads can see different keys.
    pub(crate) fn varies_by_head(&self) -> bool {
        self.parts().iter().any(|part| match part {
            Part::Mask(mask) => mask.dim().1 > 1,
            Part::Blocks { counts, .. } => counts.dim().0 > 1,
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
