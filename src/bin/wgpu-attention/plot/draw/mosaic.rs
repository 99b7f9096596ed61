//! The cells of a heat map, as SVG. plotters would write one element for each cell.

use std::collections::BTreeMap;
use std::ops::Range;

use plotters::style::RGBColor;
use wgpu_attention::ndarray::Array2;

pub(super) struct Mosaic {
    pub(super) x: Range<i32>,
    pub(super) y: Range<i32>,
    pub(super) cells: Array2<Option<RGBColor>>,
    /// How many cells fit along `x` and along `y`. The last of each may be cut short.
    pub(super) span: [f64; 2],
}

impl Mosaic {
    pub(super) fn svg(&self) -> String {
        let (left, top, width, height) = (self.x.start, self.y.start, self.x.len(), self.y.len());
        let cell_width = width as f32 / self.span[0] as f32;
        let cell_height = height as f32 / self.span[1] as f32;
        // An `svg` element of their own cuts the last cells short.
        format!(
            "<svg x=\"{left}\" y=\"{top}\" width=\"{width}\" height=\"{height}\">\n\
             <g transform=\"scale({cell_width} {cell_height}) translate(0 0.5)\" fill=\"none\" \
             shape-rendering=\"crispEdges\">\n{}</g>\n</svg>\n",
            self.paths(),
        )
    }

    /// One path for each colour, with a stroke as high as a cell along each run of that colour.
    fn paths(&self) -> String {
        let mut paths = BTreeMap::<_, String>::new();
        for (row, cells) in self.cells.outer_iter().enumerate() {
            let mut column = 0;
            for run in cells.to_vec().chunk_by(PartialEq::eq) {
                if let Some(RGBColor(red, green, blue)) = run[0] {
                    let path = paths.entry(format!("#{red:02X}{green:02X}{blue:02X}")).or_default();
                    path.push_str(&format!("M{column} {row}h{}", run.len()));
                }
                column += run.len();
            }
        }
        let path = |(colour, strokes)| format!("<path stroke=\"{colour}\" d=\"{strokes}\"/>\n");
        paths.into_iter().map(path).collect()
    }
}
