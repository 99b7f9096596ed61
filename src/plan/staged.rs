//! Schedules a band for the staged kernel, which takes the pattern as a term for each pair.

use super::band::Roster;
use super::keys::RowKeys;
use super::words::{StagedRow, Words};
use crate::Result;

/// The term of a pair that the pattern leaves out. Like a `bias`, it hides from -1e30 down.
const LEFT_OUT: f32 = -2e38;

/// Returns the quad of the staged rows.
pub(super) fn schedule(roster: &mut Roster<'_>, words: &mut Words) -> Result<u32> {
    let visibility = &roster.problem.visibility;
    let capacity = visibility.shape.keys as i64;
    let mut rows = Vec::with_capacity(roster.entries.len());
    let mut terms = vec![LEFT_OUT; visibility.shape.keys.next_multiple_of(4)];
    let mut previous: Option<(RowKeys, u32)> = None;
    for entry in 0..roster.entries.len() {
        let (length, position) = (visibility.length(roster.place(entry).0), roster.position(entry));
        let oldest = (length - capacity).max(0);
        // Inspection shows the position scores of hidden pairs too.
        roster.include_distances(oldest - position, oldest + capacity - position);
        let keys = roster.keys(entry)?;
        previous.take_if(|(known, _)| known != keys);
        let (_, quad) = previous.get_or_insert_with(|| {
            terms.fill(LEFT_OUT);
            for span in keys.spans() {
                let log_count = f64::from(span.count).ln() as f32;
                span.keys().for_each(|key| terms[(key % capacity) as usize] = log_count);
            }
            (keys.clone(), words.push(&terms))
        });
        let older_from = if oldest == 0 { capacity } else { oldest % capacity };
        let shift = (oldest + capacity - older_from) as u32;
        rows.push(StagedRow { terms: *quad, shift, older_from: older_from as u32, padding: 0 });
    }
    Ok(words.push(&rows))
}
