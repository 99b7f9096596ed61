//! Figures as PNG: resvg paints their SVG.

use resvg::tiny_skia::{Pixmap, Transform};

use super::{Figure, cannot_draw, font, svg};
use crate::failure::Result;

pub(super) fn render(figure: &Figure) -> Result<Vec<u8>> {
    let drawing = font::typeset(&svg::render(figure)?).map_err(cannot_draw)?;
    let (width, height) = figure.size();
    let mut pixels = Pixmap::new(width, height).ok_or_else(|| cannot_draw("it is too large"))?;
    let scale = width as f32 / drawing.size().width();
    resvg::render(&drawing, Transform::from_scale(scale, scale), &mut pixels.as_mut());
    pixels.encode_png().map_err(cannot_draw)
}
