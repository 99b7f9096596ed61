//! Figures as PNG. plotters' own bitmaps have jagged lines and uneven letters, so this paints what
//! the SVG describes with tiny-skia.

use std::convert::Infallible;
use std::ops::Range;

use ab_glyph::{Font, OutlineCurve};
use plotters::prelude::{Color, IntoDrawingArea};
use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{
    BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind,
    FontStyle, FontTransform,
};
use tiny_skia::{FillRule, LineJoin, Paint, Path, PathBuilder, Pixmap, Rect, Stroke, Transform};

use super::mosaic::{Mosaic, Run};
use super::text::{LINE_PER_EM, Line};
use super::{Figure, cannot_draw};
use crate::failure::Result;

type Painted = Result<(), DrawingErrorKind<Infallible>>;

pub(super) fn render(figure: &Figure) -> Result<Vec<u8>> {
    let (width, height) = figure.size();
    let mut pixels = Pixmap::new(width, height).ok_or_else(|| cannot_draw("it is too large"))?;
    pixels.fill(tiny_skia::Color::WHITE);
    let mosaics = figure.draw(&Canvas(&mut pixels).into_drawing_area()).map_err(cannot_draw)?;
    mosaics.iter().for_each(|mosaic| fill_cells(&mut pixels, mosaic));
    pixels.encode_png().map_err(cannot_draw)
}

fn fill_cells(pixels: &mut Pixmap, mosaic: &Mosaic) {
    let (width, height) = mosaic.cell_size();
    let edge = |side: &Range<i32>, at: f32| (side.start as f32 + at.round()).min(side.end as f32);
    let x = |column: usize| edge(&mosaic.x, column as f32 * width);
    let y = |row: usize| edge(&mosaic.y, row as f32 * height);
    for Run { colour, row, columns } in mosaic.runs() {
        if let Some(run) = Rect::from_ltrb(x(columns.start), y(row), x(columns.end), y(row + 1)) {
            pixels.fill_rect(run, &paint(colour.to_backend_color()), Transform::identity(), None);
        }
    }
}

fn paint(BackendColor { alpha, rgb: (red, green, blue) }: BackendColor) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, (alpha * 255.0).round() as u8);
    paint
}

fn polyline(points: impl IntoIterator<Item = BackendCoord>) -> PathBuilder {
    let mut path = PathBuilder::new();
    for (x, y) in points {
        let add = if path.is_empty() { PathBuilder::move_to } else { PathBuilder::line_to };
        add(&mut path, x as f32, y as f32);
    }
    path
}

fn polygon(corners: impl IntoIterator<Item = BackendCoord>) -> Option<Path> {
    let mut path = polyline(corners);
    path.close();
    path.finish()
}

/// The outlines of a line's glyphs, in the units of its font, with `y` upwards.
fn outlines(line: &Line) -> Option<Path> {
    let mut path = PathBuilder::new();
    for &(glyph, at) in &line.glyphs {
        for curve in line.font.outline(glyph).into_iter().flat_map(|outline| outline.curves) {
            let (OutlineCurve::Line(from, ..)
            | OutlineCurve::Quad(from, ..)
            | OutlineCurve::Cubic(from, ..)) = curve;
            if path.last_point() != Some((at + from.x, from.y).into()) {
                path.move_to(at + from.x, from.y);
            }
            match curve {
                OutlineCurve::Line(_, to) => path.line_to(at + to.x, to.y),
                OutlineCurve::Quad(_, a, to) => path.quad_to(at + a.x, a.y, at + to.x, to.y),
                OutlineCurve::Cubic(_, a, b, to) => {
                    path.cubic_to(at + a.x, a.y, at + b.x, b.y, at + to.x, to.y);
                }
            }
        }
    }
    path.finish()
}

struct Canvas<'a>(&'a mut Pixmap);

impl Canvas<'_> {
    fn shape(&mut self, path: Option<Path>, style: &impl BackendStyle, fill: bool) -> Painted {
        let Some(path) = path else { return Ok(()) };
        let (paint, in_place) = (paint(style.color()), Transform::identity());
        if fill {
            self.0.fill_path(&path, &paint, FillRule::Winding, in_place, None);
        } else {
            let width = style.stroke_width() as f32;
            let stroke = Stroke { width, line_join: LineJoin::Round, ..Stroke::default() };
            self.0.stroke_path(&path, &paint, &stroke, in_place, None);
        }
        Ok(())
    }
}

impl DrawingBackend for Canvas<'_> {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        (self.0.width(), self.0.height())
    }

    fn ensure_prepared(&mut self) -> Painted {
        Ok(())
    }

    fn present(&mut self) -> Painted {
        Ok(())
    }

    fn draw_pixel(&mut self, (x, y): BackendCoord, colour: BackendColor) -> Painted {
        self.draw_rect((x, y), (x + 1, y + 1), &colour, true)
    }

    fn draw_line<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
    ) -> Painted {
        self.draw_path([from, to], style)
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        points: I,
        style: &S,
    ) -> Painted {
        self.shape(polyline(points).finish(), style, false)
    }

    fn draw_rect<S: BackendStyle>(
        &mut self,
        (left, top): BackendCoord,
        (right, bottom): BackendCoord,
        style: &S,
        fill: bool,
    ) -> Painted {
        let corners = [(left, top), (right, top), (right, bottom), (left, bottom)];
        self.shape(polygon(corners), style, fill)
    }

    fn draw_circle<S: BackendStyle>(
        &mut self,
        (x, y): BackendCoord,
        radius: u32,
        style: &S,
        fill: bool,
    ) -> Painted {
        self.shape(PathBuilder::from_circle(x as f32, y as f32, radius as f32), style, fill)
    }

    fn draw_text<S: BackendTextStyle>(
        &mut self,
        text: &str,
        style: &S,
        (x, y): BackendCoord,
    ) -> Painted {
        let line = Line::new(text, matches!(style.style(), FontStyle::Bold));
        let Some(path) = outlines(&line) else { return Ok(()) };
        let indent = match style.anchor().h_pos {
            HPos::Left => 0.0,
            HPos::Center => -0.5,
            HPos::Right => -1.0,
        };
        // The baseline's depth below the anchor, as plotters writes it in an SVG.
        let depth = match style.anchor().v_pos {
            VPos::Top => 0.76,
            VPos::Center => 0.27,
            VPos::Bottom => -0.27,
        };
        let degrees = match style.transform() {
            FontTransform::None => 0.0,
            FontTransform::Rotate90 => 90.0,
            FontTransform::Rotate180 => 180.0,
            FontTransform::Rotate270 => 270.0,
        };
        let scale = (style.size() / LINE_PER_EM) as f32 / line.em;
        let place = Transform::from_translate(indent * line.width, -depth * line.em)
            .post_scale(scale, -scale)
            .post_rotate(degrees)
            .post_translate(x as f32, y as f32);
        self.0.fill_path(&path, &paint(style.color()), FillRule::Winding, place, None);
        Ok(())
    }
}
