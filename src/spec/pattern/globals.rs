//! Lists a pattern's global tokens.

use std::ops::Range;

use super::{Part, Pattern};

impl Pattern {
    pub(crate) fn has_global_part(&self) -> bool {
        self.parts.iter().any(|part| {
            matches!(part, Part::Global(_) | Part::LeadingGlobal(_) | Part::GlobalMask(_))
        })
    }

    /// The global tokens of a batch item, in sorted ranges that do not touch. With no item, only
    /// those that are given as lists, which all items share.
    pub(crate) fn global_tokens(&self, item: Option<usize>) -> Vec<Range<usize>> {
        let single = |token: usize| token..token.saturating_add(1);
        let mut tokens = Vec::new();
        for part in &self.parts {
            match (part, item) {
                (Part::Global(list), _) => tokens.extend(list.iter().copied().map(single)),
                (&Part::LeadingGlobal(count @ 1..), _) => tokens.push(0..count),
                (Part::GlobalMask(mask), Some(item)) if mask.nrows() > 0 => {
                    let flags = mask.row(item % mask.nrows()).into_iter().enumerate();
                    tokens.extend(flags.filter(|(_, flag)| **flag).map(|(at, _)| single(at)));
                }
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
