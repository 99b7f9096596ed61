//! Schedules a band for the staged kernel, which takes the pattern as a number for each pair.

use super::band::Roster;
use super::keys::RowKeys;
use super::{RowReader, Words};
use crate::error::Result;

/// The number of a pair that the pattern leaves out, and of one that only a selected part may name. Any
/// other has the log of its count.
const LEFT_OUT: f32 = -2e38;
const OPEN: f32 = -1.0;

/// Returns the word at which each entry has the quad of its numbers, one for each slot.
pub(super) fn schedule(roster: &mut Roster<'_>, words: &mut Words) -> Result<u32> {
    let shape = &roster.problem.visibility.shape;
    let mut quads = Vec::with_capacity(roster.entries.len());
    let mut log_counts = vec![LEFT_OUT; shape.keys];
    // Packed sequences have the same keys in other slots.
    let mut previous: Option<(RowKeys, RowKeys, usize, u32)> = None;
    let (mut reader, none) = (RowReader::new(&roster.problem.visibility), RowKeys::default());
    for entry in 0..roster.entries.len() {
        let key_map = &roster.visibility(entry).key_map;
        let lowest = key_map.held(roster.place(entry).0).start - roster.position(entry);
        // Inspection shows the position scores of hidden pairs too.
        roster.include_distances(lowest, lowest + shape.keys as i64);
        let (item, row) = roster.place(entry);
        let allowed =
            if roster.problem.lists.is_some() { reader.allowed(item, row)? } else { &none };
        let keys = roster.keys(entry)?;
        previous.take_if(|known| {
            (&known.0, &known.1, known.2) != (keys, allowed, key_map.first_slot())
        });
        let (.., quad) = previous.get_or_insert_with(|| {
            log_counts.fill(LEFT_OUT);
            allowed
                .spans()
                .flat_map(|span| span.keys())
                .for_each(|key| log_counts[key_map.slot(key)] = OPEN);
            for span in keys.spans() {
                let log_count = f64::from(span.count).ln() as f32;
                span.keys().for_each(|key| log_counts[key_map.slot(key)] = log_count);
            }
            (keys.clone(), allowed.clone(), key_map.first_slot(), words.push(&log_counts))
        });
        quads.push(*quad);
    }
    Ok(words.push_words(&quads))
}
