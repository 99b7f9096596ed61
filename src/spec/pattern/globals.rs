//! Lists a pattern's global tokens.

use std::ops::Range;

use ndarray::ArrayView1;

use super::{Part, Pattern};

impl Pattern {
    pub(crate) fn has_global_part(&self) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(part, Part::Global(_) | Part::LeadingGlobal(_) | Part::GlobalMask))
    }

    pub(crate) fn takes_global_mask(&self) -> bool {
        self.parts.contains(&Part::GlobalMask)
    }

    /// The tokens of the lists, and those of an item's row of the mask, in sorted ranges that do not
    /// touch.
    pub(crate) fn global_tokens(&self, flags: Option<ArrayView1<'_, bool>>) -> Vec<Range<usize>> {
        let single = |token: usize| token..token.saturating_add(1);
        let flagged = flags.iter().flatten().enumerate().filter(|(_, flag)| **flag);
        let mut tokens: Vec<_> = flagged.map(|(token, _)| single(token)).collect();
        for part in &self.parts {
            match part {
                Part::Global(list) => tokens.extend(list.iter().copied().map(single)),
                &Part::LeadingGlobal(count @ 1..) => tokens.push(0..count),
                _ => {}
            }
        }
        tokens.sort_unstable_by_key(|range| range.start);
        tokens.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        tokens
    }
}
