//! The built-in font, so that none has to be installed.

use resvg::usvg::{Error, Font, FontData, FontKey, FontResolver, Options, Resolvers, Tree};

/// A PNG has the first. An SVG viewer may lack it, and the others are narrower.
pub(super) const FAMILY: &str = "DejaVu Sans, Helvetica, Arial, sans-serif";

const REGULAR: FontKey = FontKey(0);
const BOLD: FontKey = FontKey(1);

/// Reads an SVG, and sets all its text in the built-in font.
pub(super) fn typeset(svg: &str) -> Result<Tree, Error> {
    Tree::from_str(svg, &Options::default(), &Resolvers { font: &DejaVu, ..Resolvers::default() })
}

struct DejaVu;

impl FontResolver for DejaVu {
    fn select_font(&self, font: &Font) -> Option<FontKey> {
        Some(if font.weight() > 400 { BOLD } else { REGULAR })
    }

    fn select_fallback(&self, _: char, _: &Font, _: &[FontKey]) -> Option<FontKey> {
        None
    }

    fn load(&self, key: FontKey) -> Option<FontData> {
        let face = if key == BOLD { dejavu::sans::bold() } else { dejavu::sans::regular() };
        Some(FontData::new(face, 0))
    }
}
