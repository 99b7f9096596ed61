//! The pairs that share neither row nor key with their neighbours, as a list for each row or key.

use super::Side;
use super::waves::{Class, Tile, Work};
use crate::runtime::PLAIN_THREADS;
use crate::schedule::tasks::{write_entries, write_members};
use crate::schedule::{Roster, Words};

/// The entry and the key of each such pair of one item and key head.
#[derive(Default)]
pub(super) struct Listed(Vec<(u32, i64)>);

impl Listed {
    pub(super) fn add(&mut self, entry: usize, keys: &[i64]) {
        self.0.extend(keys.iter().map(|&key| (entry as u32, key)));
    }

    /// Tiles in which each member has a list. A long list goes on in a tile of the next batch.
    pub(super) fn tiles(
        &self,
        roster: &Roster<'_>,
        side: &Side,
        by_keys: bool,
        words: &mut Words,
    ) -> Vec<Tile> {
        let Some(&(first, _)) = self.0.first() else { return Vec::new() };
        let key_map = &roster.visibility(first as usize).key_map;
        let pairs = self.0.iter().map(|&(entry, key)| {
            let chunk = key_map.place(key, roster.region.chunk_length).chunk;
            if by_keys { (chunk, key, entry) } else { (chunk, entry.into(), key as u32) }
        });
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort_unstable();
        let lists = pairs.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));
        let pieces = lists.flat_map(|list| list.chunks(side.tile.list_piece).enumerate());
        let pieces = pieces
            .map(|(batch, piece)| (Class { chunk: piece[0].0, dilation: None, batch }, piece));
        let mut pieces: Vec<_> = pieces.collect();
        pieces.sort_by_key(|&(class, _)| class);
        let most_lines = side.fitting(PLAIN_THREADS, roster.problem);
        let tiles = pieces.chunk_by(|a, b| a.0 == b.0).flat_map(|alike| alike.chunks(most_lines));
        let tiles = tiles.map(|tile| {
            let (lists, lines) = (tile.iter().map(|&(_, list)| list), tile.len());
            let others: Vec<_> = lists.clone().flatten().map(|pair| pair.2).collect();
            let mut starts = vec![words.push_words(&others)];
            for list in lists.clone() {
                starts.push(starts[starts.len() - 1].wrapping_add(list.len() as u32));
            }
            let own: Vec<_> = lists.clone().map(|list| list[0].1 as u32).collect();
            let members = if by_keys {
                let slots = lists.clone().map(|list| key_map.slot(list[0].1) as u32);
                write_members(&own, slots, others[0], lines, words)
            } else {
                write_entries(roster, lines, &own, words)
            };
            let longest = lists.map(<[_]>::len).max().unwrap_or(0);
            let work = Work::Lists { starts: words.push_words(&starts), longest };
            Tile { class: tile[0].0, members, lines, work }
        });
        tiles.collect()
    }
}
