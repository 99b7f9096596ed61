//! Legends and colour bars. They stand below what they explain, where plotters' own legend would
//! cover a part of it.

use plotters::prelude::*;
use wgpu_attention::ndarray::Array2;

use super::colours::{ColourScale, Ink, LEVELS};
use super::mosaic::Mosaic;
use super::text::Style;
use super::{Area, Drawn};

const SWATCH: i32 = 24;
const SWATCH_AND_SPACE: i32 = SWATCH + 12;
const ENTRY_GAP: i32 = 36;
const BAR_HEIGHT: i32 = 22;
const BAR_LABELS: i32 = 76;
const WIDEST_BAR: i32 = 720;

type Entry = (String, RGBColor);

#[derive(Clone)]
pub(crate) enum Key {
    /// A legend with no entries takes no room.
    Legend(Vec<Entry>),
    Bar(ColourScale),
}

impl Key {
    pub(crate) const NONE: Self = Self::Legend(Vec::new());

    /// Explains the grey cells of heat maps, if these values give any.
    pub(crate) fn of_non_finite<'a>(values: impl IntoIterator<Item = &'a f64>) -> Self {
        let is_needed = values.into_iter().any(|value| !value.is_finite());
        Self::Legend(Vec::from_iter(is_needed.then(|| ("NaN or infinite".into(), Ink::GREY))))
    }

    pub(super) fn height(&self, width: i32) -> i32 {
        match self {
            Self::Legend(entries) => lines(entries, width).len() as i32 * Style::NOTE.line_height(),
            Self::Bar(_) => BAR_HEIGHT + BAR_LABELS,
        }
    }

    /// Draws the key about `centre`, within `width`.
    pub(super) fn draw(&self, area: &Area, place: (i32, i32), width: i32) -> Drawn<Option<Mosaic>> {
        match self {
            Self::Legend(entries) => draw_legend(area, entries, place, width).map(|()| None),
            Self::Bar(scale) => draw_bar(area, scale, place, width.min(WIDEST_BAR)).map(Some),
        }
    }
}

fn line_width(entries: &[Entry]) -> i32 {
    let widths = entries.iter().map(|(name, _)| SWATCH_AND_SPACE + Style::NOTE.width(name));
    widths.reduce(|line, entry| line + ENTRY_GAP + entry).unwrap_or(0)
}

/// The entries in as few lines of equal length as fit.
fn lines(entries: &[Entry], width: i32) -> Vec<&[Entry]> {
    let mut splits = (1..=entries.len()).map(|lines| entries.chunks(entries.len().div_ceil(lines)));
    let fitting = splits.find(|lines| lines.clone().all(|line| line_width(line) <= width));
    fitting.unwrap_or(entries.chunks(1)).collect()
}

fn draw_legend(area: &Area, entries: &[Entry], (centre, mut top): (i32, i32), width: i32) -> Drawn {
    for line in lines(entries, width) {
        let mut left = centre - line_width(line) / 2;
        for (name, colour) in line {
            let swatch = [(left, top - 2), (left + SWATCH, top - 2 + SWATCH)];
            area.draw(&Rectangle::new(swatch, colour.filled()))?;
            if *colour == WHITE {
                area.draw(&Rectangle::new(swatch, Ink::FAINT_TEXT))?;
            }
            Style::NOTE.draw(area, name, (left + SWATCH_AND_SPACE, top))?;
            left += SWATCH_AND_SPACE + Style::NOTE.width(name) + ENTRY_GAP;
        }
        top += Style::NOTE.line_height();
    }
    Ok(())
}

fn draw_bar(
    area: &Area,
    scale: &ColourScale,
    (centre, top): (i32, i32),
    width: i32,
) -> Drawn<Mosaic> {
    let area = area.clone().shrink((centre - width / 2, top), (width, BAR_HEIGHT + BAR_LABELS));
    let mut chart = ChartBuilder::on(&area)
        .x_label_area_size(BAR_LABELS)
        .build_cartesian_2d(scale.axis.clone(), 0..1)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .x_labels(scale.axis.labels_within(width))
        .x_desc(&scale.axis.label)
        .label_style(Style::TICK.font())
        .axis_desc_style(Style::NOTE.font())
        .axis_style(Ink::FAINT_TEXT.stroke_width(2))
        .set_all_tick_mark_size(7)
        .draw()?;
    let (x, y) = chart.plotting_area().get_pixel_range();
    let cells = Array2::from_shape_fn((1, LEVELS), |(_, level)| Some(scale.level(level)));
    Ok(Mosaic { x, y, cells, span: [LEVELS as f64, 1.0] })
}
