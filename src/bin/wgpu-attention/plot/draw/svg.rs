//! Figures as SVG, with their text as text.

use plotters::prelude::{IntoDrawingArea, SVGBackend};

use super::mosaic::Mosaic;
use super::{Figure, cannot_draw};
use crate::failure::Result;

pub(super) fn render(figure: &Figure) -> Result<String> {
    let (width, height) = figure.size();
    let mut drawing = String::new();
    let mosaics = figure
        .draw(&SVGBackend::with_string(&mut drawing, (width, height)).into_drawing_area())
        .map_err(cannot_draw)?;
    let cells: String = mosaics.iter().map(Mosaic::svg).collect();
    // plotters' drawing nests in an outer one, which sets the size and holds what lies beneath.
    let (shown_width, shown_height) = (width / 2, height / 2);
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{shown_width}\" \
         height=\"{shown_height}\" viewBox=\"0 0 {width} {height}\" stroke-linejoin=\"round\">\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"#FFFFFF\"/>\n{cells}{drawing}</svg>\n"
    ))
}
