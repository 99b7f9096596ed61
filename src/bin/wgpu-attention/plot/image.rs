//! The keys that chosen queries see, drawn where they lie on a grid.

use std::collections::BTreeSet;

use wgpu_attention::Coverage;
use wgpu_attention::ndarray::Array2;

use super::draw::{Axis, ColourScale, Figure, Ink, MAX_CELLS, Panel};
use super::patterns::number_of;
use super::source::Source;
use crate::failure::Result;

/// The most frames of a video that are drawn for one query.
const MAX_FRAMES: usize = 8;

pub(super) struct Image {
    /// The frames, the height and the width. An image has one frame.
    shape: [usize; 3],
    is_video: bool,
    views: Vec<View>,
}

/// What one query sees of one frame.
struct View {
    heading: String,
    notes: Vec<String>,
    /// The visible share of each cell.
    cells: Array2<f64>,
    query_cell: Option<[usize; 2]>,
}

impl Image {
    /// For the `chosen` of `rows` query rows, or a few by default. None if there is no grid.
    pub(super) fn new(
        name: &str,
        coverage: &Coverage,
        &Source { item, head, .. }: &Source,
        chosen: &[usize],
        rows: usize,
    ) -> Result<Option<Self>> {
        let (shape, is_video) = match coverage.grid() {
            Some(&[height, width]) => ([1, height, width], false),
            Some(&[frames, height, width]) => ([frames, height, width], true),
            _ => return Ok(None),
        };
        let mut image = Self { shape, is_video, views: Vec::new() };
        let middle = shape.iter().fold(0, |token, length| token * length + length / 2);
        let middle = usize::try_from(middle as i64 - coverage.position(item, 0)?).ok();
        let within = middle.filter(|&row| row < rows).unwrap_or(rows / 2);
        let by_default = Vec::from_iter(BTreeSet::from([0, within, rows - 1]));
        for &row in if chosen.is_empty() { &by_default } else { chosen } {
            let (position, keys) =
                (coverage.position(item, row)?, coverage.keys_of_row(item, head, row)?);
            image.add_query(&format!("{name} {row}"), position, &keys);
        }
        Ok(Some(image))
    }

    fn add_query(&mut self, heading: &str, position: i64, keys: &[usize]) {
        let [frames, height, width] = self.shape;
        let place = |token: usize| [token / width / height, token / width % height, token % width];
        let query = usize::try_from(position).ok().map(place).filter(|at| at[0] < frames);
        let at = match query {
            Some([frame, y, x]) if self.is_video => format!("at ({frame}, {y}, {x})"),
            Some([_, y, x]) => format!("at ({y}, {x})"),
            None => "off the grid".into(),
        };
        let own_frame = query.map_or(0, |at| at[0]);
        let seen: BTreeSet<_> = keys.iter().map(|&key| place(key)[0]).chain([own_frame]).collect();
        let mut nearest = Vec::from_iter(seen);
        nearest.sort_by_key(|frame| frame.abs_diff(own_frame));
        nearest.truncate(MAX_FRAMES);
        nearest.sort_unstable();
        let side = self.cell_side();
        for frame in nearest {
            let mut cells = Array2::zeros([height, width].map(|length| length.div_ceil(side)));
            for [_, y, x] in keys.iter().map(|&key| place(key)).filter(|at| at[0] == frame) {
                let covered = |at: usize, length: usize| (length - at / side * side).min(side);
                cells[[y / side, x / side]] +=
                    1.0 / (covered(y, height) * covered(x, width)) as f64;
            }
            let mut notes = vec![format!("{at}, {}", number_of(keys.len() as u64, "key"))];
            notes.extend(self.is_video.then(|| format!("frame {frame}")));
            notes.extend((side > 1).then(|| format!("cells of {side} × {side}")));
            let query_cell =
                query.filter(|at| at[0] == frame).map(|[_, y, x]| [y / side, x / side]);
            self.views.push(View { heading: heading.into(), notes, cells, query_cell });
        }
    }

    pub(super) fn panels(&self) -> usize {
        self.views.len()
    }

    fn cell_side(&self) -> usize {
        self.shape[1].max(self.shape[2]).div_ceil(MAX_CELLS)
    }

    pub(super) fn add_to(self, figure: Figure, scale: &ColourScale) -> Figure {
        let ([_, height, width], side) = (self.shape.map(|length| length as f64), self.cell_side());
        let columns =
            if self.views.len() <= 3 || self.views.len().is_multiple_of(3) { 3 } else { 4 };
        let panels = self.views.into_iter().map(|View { heading, notes, cells, query_cell }| {
            let axes = [Axis::cells("x", 0.0, width - 1.0), Axis::cells("y", height - 1.0, 0.0)];
            let panel = Panel::heat_map(&heading, axes, [side; 2], &cells, scale).without_key();
            let panel = notes.into_iter().fold(panel, Panel::note);
            query_cell.into_iter().fold(panel, |panel, cell| panel.mark(cell, Ink::ORANGE))
        });
        figure.panels(columns, (height / width).clamp(0.25, 2.0), panels)
    }
}
