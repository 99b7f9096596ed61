//! Groups a band's rows into tiles, and finds the runs of keys that each tile walks.

use std::collections::BTreeMap;
use std::ops::Range;

use super::band::Roster;
use super::keys::Span;
use super::lists::KeyLists;
use super::runs::{PlacedRun, Sweeper};
use super::stripe::Stripe;
use super::{TileShape, Words};
use crate::error::Result;
use crate::runtime::pieces;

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
    for plane in roster.planes.clone().into_iter().filter(|plane| !plane.is_empty()) {
        sweeper.key_map = &roster.visibility(plane.start).key_map;
        if roster.problem.visibility.is_striped(roster.place(plane.start).0) {
            for entries in cut_into_tiles(roster, plane, tile.rows) {
                tiles.push(sweep_striped(roster, entries, &mut sweeper, words)?);
            }
            continue;
        }
        let mut add_tile = |entries: Vec<u32>, dilation, mut spans: Vec<_>| {
            let runs = sweeper.sweep(&mut spans, entries.len(), words);
            tiles.push(TileRuns { entries, dilation, runs });
        };
        // By dilation and by the lattice that the keys lie on.
        let mut dilated = BTreeMap::<(i64, i64), Vec<(usize, Span)>>::new();
        let entries: Vec<_> = plane.clone().collect();
        let groups = group_in_boxes(roster, &entries, 1, tile).unwrap_or_else(|| {
            let tiles = cut_into_tiles(roster, plane.clone(), tile.rows).into_iter();
            tiles.map(|rows| (rows.start - plane.start..rows.end - plane.start).collect()).collect()
        });
        // Entries are read in order, and a tile is swept as soon as it has its last one.
        let mut places = vec![(0, 0); plane.len()];
        for (group, members) in groups.iter().enumerate() {
            members.iter().enumerate().for_each(|(row, &member)| places[member] = (group, row));
        }
        let mut plain = vec![Vec::new(); groups.len()];
        for (entry, (group, row)) in plane.clone().zip(places) {
            let keys = roster.keys(entry)?;
            plain[group].extend(keys.plain.iter().map(|&span| (row, span)));
            for &span in &keys.dilated {
                let lattice = (span.stride, span.start % span.stride);
                dilated.entry(lattice).or_default().push((entry, span));
            }
            lists.add(entry, &keys.listed);
            if row + 1 == groups[group].len() {
                let entries = groups[group].iter().map(|&member| entries[member] as u32);
                add_tile(entries.collect(), 1, std::mem::take(&mut plain[group]));
            }
        }
        for ((dilation, _), spans) in dilated {
            let rows: Vec<_> = spans.chunk_by(|a, b| a.0 == b.0).collect();
            let entries: Vec<_> = rows.iter().map(|spans| spans[0].0).collect();
            let groups = group_in_boxes(roster, &entries, dilation, tile)
                .unwrap_or_else(|| pieces(0..rows.len(), tile.rows).map(Vec::from_iter).collect());
            for members in groups {
                let numbered = members.iter().map(|&member| rows[member]).enumerate();
                let spans =
                    numbered.flat_map(|(row, spans)| spans.iter().map(move |span| (row, span.1)));
                let entries = members.iter().map(|&member| entries[member] as u32);
                add_tile(entries.collect(), dilation, spans.collect());
            }
        }
    }
    Ok((tiles, lists))
}

/// Reads each row of a tile only where some of them see no key, or it has a row in part.
fn sweep_striped(
    roster: &mut Roster<'_>,
    entries: Range<usize>,
    sweeper: &mut Sweeper<'_>,
    words: &mut Words,
) -> Result<TileRuns> {
    let runs = if let Some(stripe) = Stripe::of_entries(roster, entries.clone())? {
        sweeper.sweep_stripe(&stripe, words)
    } else {
        let mut spans = Vec::new();
        for (row, entry) in entries.clone().enumerate() {
            spans.extend(roster.keys(entry)?.plain.iter().map(|&span| (row, span)));
        }
        sweeper.sweep(&mut spans, entries.len(), words)
    };
    Ok(TileRuns {
        entries: (entries.start as u32..entries.end as u32).collect(),
        dilation: 1,
        runs,
    })
}

/// Groups some of a plane's entries into tiles of neighbours on a grid, if one gives the spans of
/// this stride. A group lists ascending indices of `entries`.
fn group_in_boxes(
    roster: &Roster<'_>,
    entries: &[usize],
    stride: i64,
    tile: TileShape,
) -> Option<Vec<Vec<usize>>> {
    let (first, last) = (*entries.first()?, *entries.last()?);
    let (visibility, (item, row)) = (roster.visibility(first), roster.place(first));
    if entries.len() <= tile.rows || visibility.is_global(item, row) {
        return None;
    }
    let members = roster.entries.alike;
    let ends = [first, last].map(|entry| roster.position(entry));
    let positions = ends[0].min(ends[1])..=ends[0].max(ends[1]);
    let boxes =
        visibility.boxes(stride, positions, (tile.rows / members).max(1), tile.step_keys)?;
    let keyed = entries.iter().enumerate().map(|(index, &entry)| {
        let head = if roster.by_head { roster.entries.get(entry).head } else { 0 };
        ((head, boxes.corner_of(roster.position(entry))), index)
    });
    let mut keyed: Vec<_> = keyed.collect();
    keyed.sort_unstable();
    let groups = keyed.chunk_by(|a, b| a.0 == b.0).flat_map(|alike| alike.chunks(tile.rows));
    Some(groups.map(|group| group.iter().map(|&(_, index)| index).collect()).collect())
}

/// Cuts a plane's entries into tiles that line up with blocks of rows and with long documents.
fn cut_into_tiles(roster: &Roster<'_>, plane: Range<usize>, tile_rows: usize) -> Vec<Range<usize>> {
    let visibility = roster.visibility(plane.start);
    let members = roster.entries.alike;
    let block_of = |entry: usize| {
        let ((item, row), position) = (roster.place(entry), roster.position(entry));
        if visibility.is_global(item, row) || roster.region.rows.len() * members < tile_rows {
            return (0, 0, 0);
        }
        let document = visibility.document(item, position).and_then(<[Span]>::first);
        let start = document.filter(|keys| keys.len() as usize * members >= tile_rows / 2);
        let (start, row) = start.map_or((-1, row - visibility.rows(item).start), |keys| {
            (keys.start, (position - keys.start) as usize)
        });
        let head = if roster.by_head { roster.entries.get(entry).head } else { 0 };
        (head, start, row / (tile_rows / members).max(1))
    };
    // Without documents, entries between two of one block are of that block too.
    let are_blocks_whole = visibility.key_map.batch.segment_ids.is_none();
    let (mut tiles, mut first) = (Vec::new(), plane.start);
    while first < plane.end {
        let (block, most) = (block_of(first), plane.end.min(first + tile_rows));
        let is_within = |&entry: &usize| block_of(entry) == block;
        let end = if are_blocks_whole {
            (first..most).rfind(is_within).map_or(most, |last| last + 1)
        } else {
            (first..most).find(|entry| !is_within(entry)).unwrap_or(most)
        };
        tiles.push(first..end);
        first = end;
    }
    tiles
}
