//! Lays figures out as SVG with plotters, and turns that into PNG with resvg.
//!
//! Lengths are pixels of the PNG. An SVG shows at half that size, which halves the error of
//! plotters' whole-number coordinates.

mod axis;
mod colours;
mod figure;
mod font;
mod key;
mod mosaic;
mod panel;
mod png;
mod svg;
mod text;

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::{DrawingArea, DrawingAreaErrorKind, SVGBackend};

use crate::destination::Destination;
use crate::failure::{Failure, Result};
pub(super) use axis::Axis;
pub(super) use colours::{ColourScale, Ink, shades};
pub(super) use figure::Figure;
pub(super) use key::Key;
pub(super) use panel::{Panel, Series};

/// The most cells along a side of a heat map. It keeps cells visible and SVG files small.
pub(super) const MAX_CELLS: usize = 128;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

/// A file that a figure can be saved to, in the format that its extension names.
pub(crate) struct Picture {
    destination: Destination,
    render: fn(&Figure) -> Result<Vec<u8>>,
}

impl Picture {
    /// Finds out before the work is done whether the picture can be saved.
    pub(crate) fn check(path: &Path) -> Result<Self> {
        let render: fn(&Figure) -> _ = match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("svg") => {
                |figure| svg::render(figure).map(String::into_bytes)
            }
            Some(extension) if extension.eq_ignore_ascii_case("png") => png::render,
            _ => return Err(Failure::file("draw", path)("the name must end in .svg or .png")),
        };
        Ok(Self { destination: Destination::check(path)?, render })
    }

    pub(super) fn is(&self, path: &Path) -> bool {
        self.destination.is(path)
    }

    pub(super) fn save(&self, figure: &Figure) -> Result<()> {
        self.destination.write(&(self.render)(figure)?)
    }
}

fn cannot_draw(cause: impl std::fmt::Display) -> Failure {
    Failure::Input(format!("cannot draw the picture: {cause}"))
}
