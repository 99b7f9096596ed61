//! Groups a band's rows into tiles, and finds the runs of keys that each tile walks.

use std::collections::BTreeMap;
use std::ops::Range;

use super::band::Roster;
use super::keys::Span;
use super::lists::KeyLists;
use super::runs::{PlacedRun, Sweeper};
use super::{TileShape, Words};
use crate::error::Result;

/// Rows that walk their keys together.
pub(super) struct TileRuns {
    pub(super) entries: Vec<u32>,
    pub(super) dilation: i64,
    pub(super) runs: Vec<PlacedRun>,
}

/// Each row is in one undilated tile, and in one more for each of its dilations.
pub(super) fn sweep(
    roster: &mut Roster<'_>,
    tile: TileShape,
    words: &mut Words,
) -> Result<(Vec<TileRuns>, KeyLists)> {
    let mut sweeper =
        Sweeper::new(tile, &roster.problem.visibility.key_map, roster.region.chunk_length);
    let (mut tiles, mut lists) = (Vec::new(), KeyLists::default());
    let mut add_tile = |entries: Vec<u32>, dilation, mut spans: Vec<_>| {
        let runs = sweeper.sweep(&mut spans, entries.len(), words);
        tiles.push(TileRuns { entries, dilation, runs });
    };
    for plane in roster.planes.clone() {
        // By dilation and by the lattice that the keys lie on.
        let mut dilated = BTreeMap::<(i64, i64), Vec<(usize, Span)>>::new();
        for rows in cut_into_tiles(roster, plane, tile.rows) {
            let mut plain = Vec::with_capacity(rows.len());
            for entry in rows.clone() {
                let keys = roster.keys(entry)?;
                plain.extend(keys.plain.iter().map(|&span| (entry - rows.start, span)));
                for &span in &keys.dilated {
                    let lattice = (span.stride, span.start % span.stride);
                    dilated.entry(lattice).or_default().push((entry, span));
                }
                lists.add(entry, &keys.listed);
            }
            add_tile(rows.map(|entry| entry as u32).collect(), 1, plain);
        }
        for ((dilation, _), spans) in dilated {
            let rows: Vec<_> = spans.chunk_by(|a, b| a.0 == b.0).collect();
            for rows in rows.chunks(tile.rows) {
                let numbered = rows.iter().enumerate();
                let spans =
                    numbered.flat_map(|(row, spans)| spans.iter().map(move |span| (row, span.1)));
                add_tile(
                    rows.iter().map(|spans| spans[0].0 as u32).collect(),
                    dilation,
                    spans.collect(),
                );
            }
        }
    }
    Ok((tiles, lists))
}

/// Cuts a plane's entries into tiles that line up with blocks of rows and with long documents.
fn cut_into_tiles(roster: &Roster<'_>, plane: Range<usize>, tile_rows: usize) -> Vec<Range<usize>> {
    let visibility = &roster.problem.visibility;
    let members = if roster.by_head { 1 } else { roster.region.members.len() };
    let block_of = |entry: usize| {
        let ((item, row), position) = (roster.place(entry), roster.position(entry));
        if visibility.is_global(item, row) || roster.region.rows.len() * members < tile_rows {
            return (0, 0, 0);
        }
        let document = visibility.document(item, position).and_then(<[Span]>::first);
        let start = document.filter(|keys| keys.len() as usize * members >= tile_rows / 2);
        let (start, row) =
            start.map_or((-1, row), |keys| (keys.start, (position - keys.start) as usize));
        let head = if roster.by_head { roster.entries[entry].head } else { 0 };
        (head, start, row / (tile_rows / members).max(1))
    };
    let mut tiles: Vec<Range<usize>> = Vec::new();
    let mut previous = None;
    for entry in plane {
        let block = Some(block_of(entry));
        match tiles.last_mut() {
            Some(tile) if block == previous && tile.len() < tile_rows => tile.end += 1,
            _ => tiles.push(entry..entry + 1),
        }
        previous = block;
    }
    tiles
}
