//! Figures as SVG, with their text as text.

use std::collections::BTreeMap;

use plotters::prelude::{IntoDrawingArea, RGBColor, SVGBackend};

use super::mosaic::{Mosaic, Run};
use super::{Figure, cannot_draw};
use crate::failure::Result;

pub(super) fn render(figure: &Figure) -> Result<Vec<u8>> {
    let (width, height) = figure.size();
    let mut drawing = String::new();
    let mosaics = figure
        .draw(&SVGBackend::with_string(&mut drawing, (width, height)).into_drawing_area())
        .map_err(cannot_draw)?;
    let cells: String = mosaics.iter().map(cells).collect();
    // plotters' drawing nests in an outer one, which sets the size and holds what lies beneath.
    let (shown_width, shown_height) = (width / 2, height / 2);
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{shown_width}\" \
         height=\"{shown_height}\" viewBox=\"0 0 {width} {height}\" stroke-linejoin=\"round\">\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"#FFFFFF\"/>\n{cells}{drawing}</svg>\n"
    )
    .into())
}

/// One path for each colour, with a stroke as high as a cell along each run.
fn cells(mosaic: &Mosaic) -> String {
    let mut paths = BTreeMap::<_, String>::new();
    for Run { colour: RGBColor(red, green, blue), row, columns } in mosaic.runs() {
        let stroke = format!("M{} {row}h{}", columns.start, columns.len());
        paths.entry(format!("#{red:02X}{green:02X}{blue:02X}")).or_default().push_str(&stroke);
    }
    let path = |(colour, strokes)| format!("<path stroke=\"{colour}\" d=\"{strokes}\"/>\n");
    let (width, height) = mosaic.cell_size();
    // An `svg` element of their own cuts the last cells short.
    format!(
        "<svg x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\">\n\
         <g transform=\"scale({width} {height}) translate(0 0.5)\" fill=\"none\" \
         shape-rendering=\"crispEdges\">\n{}</g>\n</svg>\n",
        mosaic.x.start,
        mosaic.y.start,
        mosaic.x.len(),
        mosaic.y.len(),
        paths.into_iter().map(path).collect::<String>(),
    )
}
