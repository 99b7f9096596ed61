//! The tiles of keys of dense, causal and windowed calls, found from their first and last row.

use std::ops::Range;

use super::Side;
use super::transposed::{WORDS, word_map};
use super::waves::{Class, Tile, Work};
use crate::error::Result;
use crate::runtime::pieces;
use crate::schedule::runs::Sweeper;
use crate::schedule::stripe::Stripe;
use crate::schedule::tasks::write_members;
use crate::schedule::{Roster, Words};

/// For the entries of one item and key head, if they make a stripe.
pub(super) fn tiles(
    roster: &mut Roster<'_>,
    side: Side,
    mut plane: Range<usize>,
    words: &mut Words,
) -> Result<Option<Vec<Tile>>> {
    let visibility = roster.visibility(plane.start);
    if !visibility.is_striped(roster.place(plane.start).0) || roster.region.chunks() != 1 {
        return Ok(None);
    }
    while !plane.is_empty() && roster.keys(plane.start)?.plain.is_empty() {
        plane.start += 1;
    }
    while !plane.is_empty() && roster.keys(plane.end - 1)?.plain.is_empty() {
        plane.end -= 1;
    }
    if plane.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let Some(stripe) = Stripe::of_entries(roster, plane.clone())? else { return Ok(None) };

    let entries: Vec<_> = (plane.start as u32..plane.end as u32).collect();
    let (first_word, word_map) = (words.push_words(&entries), word_map());
    let mut sweeper = Sweeper::new(side.tile, &word_map, WORDS);
    let seen = stripe.first.start as usize..stripe.last.end as usize;
    let most_keys = side.fitting(side.tile.rows, roster.problem);
    let tiles = pieces(seen, most_keys).map(|keys| {
        let positions: Vec<_> = (keys.start as u32..keys.end as u32).collect();
        let slots =
            [keys.start, keys.end - 1].map(|key| visibility.key_map.slot(key as i64) as u32);
        let rows = stripe.transposed(keys.start as i64..keys.end as i64, first_word.into());
        Tile {
            class: Class { chunk: 0, dilation: Some(1), batch: 0 },
            members: write_members(
                &positions,
                slots.into_iter(),
                entries[0],
                side.tile.rows,
                words,
            ),
            lines: keys.len(),
            work: Work::Runs(sweeper.sweep_stripe(&rows, words), 1),
        }
    });
    Ok(Some(tiles.collect()))
}
