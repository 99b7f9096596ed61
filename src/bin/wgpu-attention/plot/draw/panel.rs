//! One chart of a figure: a heading, two axes, lines, bars or a heat map, and a key.

use plotters::prelude::*;
use wgpu_attention::ndarray::Array2;

use super::axis::Axis;
use super::colours::{ColourScale, Ink};
use super::key::Key;
use super::mosaic::Mosaic;
use super::text::Style;
use super::{Area, Drawn};

/// Below the plot: the labels of the ticks and of the axis.
const BELOW: i32 = 82;
const KEY_GAP: i32 = 16;
const Y_LABELS: usize = 8;

/// Named points, in the order that a line joins them.
#[derive(Clone)]
pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) colour: RGBColor,
    pub(crate) points: Vec<(f64, f64)>,
}

impl Series {
    /// Points that are not finite are left out.
    pub(crate) fn new(
        name: impl Into<String>,
        colour: RGBColor,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        let points = points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite());
        Self { name: name.into(), colour, points: points.collect() }
    }

    pub(crate) fn xs(all: &[Self]) -> impl Iterator<Item = f64> {
        all.iter().flat_map(|series| &series.points).map(|&(x, _)| x)
    }

    pub(crate) fn ys(all: &[Self]) -> impl Iterator<Item = f64> {
        all.iter().flat_map(|series| &series.points).map(|&(_, y)| y)
    }
}

pub(crate) struct Panel {
    heading: String,
    notes: Vec<String>,
    axes: [Axis; 2],
    content: Content,
    key: Key,
}

enum Content {
    Lines(Vec<Series>),
    MarkedLines(Vec<Series>),
    Bars(Vec<Series>),
    Cells { cells: Array2<Option<RGBColor>>, size: [usize; 2] },
}

/// What the panels of a row have in common, so that their plots line up.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub(super) above: i32,
    pub(super) beside: i32,
    pub(super) width: i32,
    pub(super) height: i32,
}

impl Panel {
    pub(crate) fn lines(heading: &str, axes: [Axis; 2], series: Vec<Series>) -> Self {
        Self::new(heading, axes, legend(&series), Content::Lines(series))
    }

    /// Lines with a ring at each point.
    pub(crate) fn marked_lines(heading: &str, axes: [Axis; 2], series: Vec<Series>) -> Self {
        Self::new(heading, axes, legend(&series), Content::MarkedLines(series))
    }

    /// Bars at whole numbers.
    pub(crate) fn bars(heading: &str, axes: [Axis; 2], series: Vec<Series>) -> Self {
        Self::new(heading, axes, legend(&series), Content::Bars(series))
    }

    /// Cells from the top left corner, each covering `size` units of the two axes.
    pub(crate) fn heat_map(
        heading: &str,
        axes: [Axis; 2],
        size: [usize; 2],
        values: &Array2<f64>,
        scale: &ColourScale,
    ) -> Self {
        let cells = values.mapv(|value| scale.colour(value));
        Self::new(heading, axes, Key::Bar(scale.clone()), Content::Cells { cells, size })
    }

    /// Gives the cell at a row and a column of a heat map a colour of its own.
    pub(crate) fn mark(mut self, cell: [usize; 2], colour: RGBColor) -> Self {
        if let Content::Cells { cells, .. } = &mut self.content {
            cells[cell] = Some(colour);
        }
        self
    }

    fn new(heading: &str, axes: [Axis; 2], key: Key, content: Content) -> Self {
        Self { heading: heading.into(), notes: Vec::new(), axes, content, key }
    }

    /// Adds a line below the heading.
    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// For a panel that shares the figure's key.
    pub(crate) fn without_key(self) -> Self {
        Self { key: Key::NONE, ..self }
    }

    /// The room that the heading and notes need.
    pub(super) fn above(&self) -> i32 {
        Style::HEADING.line_height() + self.notes.len() as i32 * Style::NOTE.line_height() + 6
    }

    /// The room that the labels on the left need.
    pub(super) fn beside(&self) -> i32 {
        Style::LABEL.line_height() + self.axes[1].label_width(Y_LABELS) + 20
    }

    pub(super) fn height(&self, frame: Frame) -> i32 {
        frame.above + frame.height + BELOW + KEY_GAP + self.key.height(frame.width)
    }

    /// Draws all but the cells of heat maps and colour bars, which it returns.
    pub(super) fn draw(
        &self,
        page: &Area,
        (left, top): (i32, i32),
        frame: Frame,
    ) -> Drawn<Vec<Mosaic>> {
        let centre = left + frame.beside + frame.width / 2;
        let room = frame.width + frame.beside;
        let mut line = Style::HEADING.draw_centred(page, &self.heading, (centre, top), room)?;
        for note in &self.notes {
            line = Style::NOTE.draw_centred(page, note, (centre, line), room)?;
        }
        let top = top + frame.above;
        let plot = page.clone().shrink((left, top), (room, frame.height + BELOW));
        let cells = self.draw_plot(&plot, frame)?;
        let below = top + frame.height + BELOW + KEY_GAP;
        let bar = self.key.draw(page, (centre, below), frame.width)?;
        Ok(cells.into_iter().chain(bar).collect())
    }

    fn draw_plot(&self, area: &Area, frame: Frame) -> Drawn<Option<Mosaic>> {
        let [x, y] = &self.axes;
        let mut chart = ChartBuilder::on(area)
            .x_label_area_size(BELOW)
            .y_label_area_size(frame.beside)
            .build_cartesian_2d(x.clone(), y.clone())?;
        let mut mesh = chart.configure_mesh();
        mesh.y_labels(Y_LABELS);
        if matches!(self.content, Content::Cells { .. }) {
            // A square map then has the same labels both ways.
            mesh.disable_mesh().y_labels(y.labels_within(frame.height).min(Y_LABELS));
        }
        mesh.x_labels(x.labels_within(frame.width))
            .x_desc(&x.label)
            .y_desc(&y.label)
            .label_style(Style::TICK.font())
            .axis_desc_style(Style::LABEL.font())
            .axis_style(Ink::FAINT_TEXT.stroke_width(2))
            .bold_line_style(Ink::GRID.stroke_width(2))
            .set_all_tick_mark_size(7)
            .draw()?;
        let (left, right) = (frame.beside - 1, frame.beside + frame.width);
        let top_and_right = [(left, 0), (right, 0), (right, frame.height)];
        area.draw(&PathElement::new(top_and_right, Ink::FAINT_TEXT.stroke_width(2)))?;

        match &self.content {
            Content::Lines(all) | Content::MarkedLines(all) => {
                for (index, Series { colour, points, .. }) in all.iter().enumerate() {
                    chart.draw_series(LineSeries::new(points.clone(), colour.stroke_width(3)))?;
                    if matches!(self.content, Content::MarkedLines(_)) || points.len() == 1 {
                        // Rings of different sizes stay apart where lines coincide.
                        let radius = 3 + 3 * (all.len() - index).min(3) as i32;
                        let ring = |&point| Circle::new(point, radius, colour.stroke_width(3));
                        chart.draw_series(points.iter().map(ring))?;
                    }
                }
            }
            Content::Bars(all) => {
                for Series { colour, points, .. } in all {
                    let corners = points.iter().map(|&(x, y)| [(x - 0.4, y), (x + 0.4, 0.0)]);
                    chart.draw_series(corners.map(|bar| Rectangle::new(bar, colour.filled())))?;
                }
            }
            Content::Cells { cells, size } => {
                let span = [x.length() / size[0] as f64, y.length() / size[1] as f64];
                let (x, y) = chart.plotting_area().get_pixel_range();
                return Ok(Some(Mosaic { x, y, cells: cells.clone(), span }));
            }
        }
        Ok(None)
    }
}

fn legend(all: &[Series]) -> Key {
    Key::Legend(all.iter().map(|series| (series.name.clone(), series.colour)).collect())
}
